# Each folder is a library, and may use only those that come before it.
subdir('store')
subdir('access')
subdir('runtime')
subdir('jobs')
subdir('membership')
subdir('calls')
subdir('api')
subdir('http')
subdir('app')

topod = executable('topod', 'main.c', dependencies: server_dep, install: true)
