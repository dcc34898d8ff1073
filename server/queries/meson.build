server_sources += files('topology_service.c')
