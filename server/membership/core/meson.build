subdir('hang')

members_deps = [hang_dep, jobs_dep]
members_lib = static_library(
  'members',
  'absence.c',
  'admission.c',
  'announce.c',
  'blame.c',
  'claims.c',
  'decisions.c',
  'hangs.c',
  'history.c',
  'hostset.c',
  'launches.c',
  'members.c',
  'orders.c',
  'presence.c',
  'refusals.c',
  'replacement.c',
  'replies.c',
  'reports.c',
  'requests.c',
  'review.c',
  'run.c',
  'sessions.c',
  'status.c',
  'trouble.c',
  'vacancies.c',
  'worlds.c',
  dependencies: members_deps,
)
members_dep = declare_dependency(link_with: members_lib, dependencies: members_deps)
