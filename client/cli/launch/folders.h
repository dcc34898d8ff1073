/* The folders that exec makes: private ones that go again, and those for logs. */
#pragma once

#include <stdbool.h>

#include "base/arena.h"

/* A new temporary folder that only this user can enter, or NULL. */
char *cli_make_private_folder(topo_arena *arena);

/* Removes a folder and all in it, without following links. */
void cli_remove_folder(const char *path);

/* As `mkdir -p`. Returns whether files can then be made in it, and sets errno if not. */
bool cli_make_folders(const char *path);
