subdir('core')

membership_deps = [jobs_dep, members_dep]
membership_lib = static_library(
  'membership',
  'driver.c',
  'feed.c',
  'membership.c',
  'replace.c',
  'stream.c',
  'watch.c',
  dependencies: membership_deps,
)
membership_dep = declare_dependency(link_with: membership_lib, dependencies: membership_deps)
