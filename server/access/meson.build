access_deps = [base_dep, openssl_dep]
access_lib = static_library('access', 'access.c', 'access_file.c', 'audit.c', 'users.c', dependencies: access_deps)
access_dep = declare_dependency(link_with: access_lib, dependencies: access_deps)
