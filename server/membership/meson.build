server_sources += files('membership.c')
