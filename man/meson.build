# The man pages and shell completions are made from the programs' --help, which is made from their
# tables of options, so none of them can fall behind. A cross build cannot run those, and has none.
if not meson.can_run_host_binaries()
  subdir_done()
endif

generate = find_program('generate.py')
datadir = get_option('datadir')
foreach name, program : {'topoctl': topoctl, 'topod': topod}
  section = name == 'topod' ? '8' : '1'
  forms = {
    'man': [name + '.' + section, get_option('mandir') / 'man' + section],
    'bash': [name, datadir / 'bash-completion/completions'],
    'zsh': ['_' + name, datadir / 'zsh/site-functions'],
    'fish': [name + '.fish', datadir / 'fish/vendor_completions.d'],
  }
  foreach form, place : forms
    custom_target(
      '@0@-@1@'.format(name, form),
      output: place[0],
      command: [generate, form, program, meson.project_version()],
      depend_files: files('completions.py', 'page.py', 'usage.py', name + '.roff'),
      env: {'PYTHONDONTWRITEBYTECODE': '1'},
      capture: true,
      install: true,
      install_dir: place[1],
    )
  endforeach
endforeach
