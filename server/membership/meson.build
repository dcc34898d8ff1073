# The decisions, which do no I/O, are a library of their own so that they can be tested alone.
roster_deps = [base_dep, proto_dep, topology_dep, rpc_dep]
roster_lib = static_library(
  'roster',
  'copy.c',
  'describe.c',
  'intake.c',
  'review.c',
  'roster.c',
  'run.c',
  'spares.c',
  dependencies: roster_deps,
)
roster_dep = declare_dependency(link_with: roster_lib, dependencies: roster_deps)

membership_deps = [jobs_dep, roster_dep]
membership_lib = static_library(
  'membership',
  'decide.c',
  'feed.c',
  'membership.c',
  'presence.c',
  'replace.c',
  'room.c',
  'session.c',
  'stream.c',
  'watch.c',
  dependencies: membership_deps,
)
membership_dep = declare_dependency(link_with: membership_lib, dependencies: membership_deps)
