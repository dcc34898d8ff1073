# All of topoctl but main() is a library, for the tests and fuzz targets. Each folder adds to these.
cli_sources = []
cli_dependencies = [base_dep, proto_dep, jansson_dep, yaml_dep]

subdir('hosts')
subdir('models')

cli_lib = static_library('cli', cli_sources, dependencies: cli_dependencies)
cli_dep = declare_dependency(link_with: cli_lib, dependencies: cli_dependencies)
