cmdline_lib = static_library('cmdline', 'nearest.c', 'option.c', dependencies: base_dep)
cmdline_dep = declare_dependency(link_with: cmdline_lib, dependencies: base_dep)
