/* SPDX-License-Identifier: MIT */
/* Facts about a path. Finding them changes nothing there, and opens no pipe or terminal. */
#ifndef DOCTOR_PATH_H
#define DOCTOR_PATH_H

#include "doctor/facts.h"

/* The queue is a strict one, of the host, or NULL if none could be made. */
struct path_facts examine_path(const char *name, struct pinstage_queue *queue);

#endif
