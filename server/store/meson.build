store_dep = declare_dependency(dependencies: [base_dep, sqlite_dep, uv_dep])
