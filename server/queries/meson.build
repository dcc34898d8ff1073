server_sources += files('rank_reply.c', 'topology_service.c')
