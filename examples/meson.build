executable('worker', 'worker.c', dependencies: libtopod_dep)
