project(
  'topod',
  'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>= 0.61',
  default_options: ['c_std=c11', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'],
)

cc = meson.get_compiler('c')

add_project_arguments(
  '-D_GNU_SOURCE',
  '-DTOPOD_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wconversion',
    '-Wformat=2',
    '-Wmissing-prototypes',
    '-Wshadow',
    '-Wstrict-prototypes',
    '-Wvla',
    '-Wno-missing-field-initializers',
    '-fcf-protection',
    '-fstack-clash-protection',
    '-fstack-protector-strong',
    '-fvisibility=hidden',
  ),
  language: 'c',
)
# Fortified calls need the optimiser, and hide accesses from the sanitizers.
if get_option('optimization') not in ['0', 'g', 'plain'] and get_option('b_sanitize') == 'none'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=2', language: 'c')
endif
add_project_link_arguments(
  cc.get_supported_link_arguments('-Wl,-z,relro', '-Wl,-z,now', '-Wl,-z,noexecstack'),
  language: 'c',
)

root_include = include_directories('.')

# Ubuntu 22.04 has all of these.
jansson_dep = dependency('jansson', version: '>= 2.13')
nghttp2_dep = dependency('libnghttp2', version: '>= 1.43')
openssl_dep = dependency('openssl', version: '>= 3.0')
protobuf_c_dep = dependency('libprotobuf-c', version: '>= 1.3.3')
sqlite_dep = dependency('sqlite3', version: '>= 3.37')
threads_dep = dependency('threads')
uv_dep = dependency('libuv', version: '>= 1.43')
yaml_dep = dependency('yaml-0.1', version: '>= 0.2.2')

# One library a folder. Each may depend only on those above it.
subdir('base')
subdir('cmdline')
subdir('proto')
subdir('topology')
subdir('rpc')
subdir('client')
subdir('server')

subdir('man')
subdir('examples')
subdir('deploy')
if get_option('tests')
  subdir('tests')
endif
