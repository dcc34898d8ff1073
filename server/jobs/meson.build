server_sources += files(
  'archive.c',
  'change.c',
  'draft.c',
  'records.c',
  'registry.c',
  'registry_feed.c',
  'snapshot.c',
  'sync.c',
  'transaction.c',
  'view.c',
)
