/* Paths that were written on a system that ignores letter case. */
#ifndef HD_FORMATS_TEXT_PATHS_H
#define HD_FORMATS_TEXT_PATHS_H

/* If nothing has this path, turns its backslashes, and gives each name the letter case of the one entry that
 * differs in nothing else. That reads folders, so it is not for each file of a dataset. */
void hd_respell_path(char *path);

#endif
