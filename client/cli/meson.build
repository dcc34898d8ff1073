# One library a folder. Each may depend only on those above it.
subdir('support')
subdir('codec')
subdir('framework')
subdir('formats')
subdir('spec')
subdir('engines')
subdir('launch')
subdir('commands')

topoctl = executable('topoctl', 'main.c', dependencies: cli_commands_dep, install: true)
