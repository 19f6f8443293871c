/* SPDX-License-Identifier: MIT */
/* Loaders, and their batches held against the model. What is made here is owned by the scope. */
#ifndef TESTS_SUPPORT_LOADER_FIXTURE_H
#define TESTS_SUPPORT_LOADER_FIXTURE_H

#include "support/engine/setup.h"
#include "support/harness/scope.h"
#include "support/loader/records.h"

#define LOADER(...) SIZED(pinstage_loader_options, __VA_ARGS__)
#define SHUFFLED(...) LOADER(.flags = PINSTAGE_LOADER_SHUFFLE, __VA_ARGS__)

/* A loader, and what it was made from. */
struct loader_fixture {
	struct pinstage_loader *loader;
	const struct pinstage_field *fields; /* borrowed */
	uint64_t field_count;
	struct pinstage_loader_options options; /* with the default batch size and world */
	uint64_t length;			/* of an epoch's order */
};

/* For a test that no device has a part in: skips it on all but the host. */
void on_the_host_only(void);

/* Each route on each engine; on one of the two, with the promise that files are immutable. */
void for_each_loader_route(void (*run)(const struct setup *));

/* The setup adds its route and promise. What the library was shown is overwritten afterwards. */
struct loader_fixture make_loader_fixture(const struct setup *setup,
					  const struct pinstage_field *fields, uint64_t field_count,
					  struct pinstage_loader_options options);
struct pinstage_loader *own_loader(struct pinstage_loader *loader);

/* Gives the result of making a loader, and releases that. */
int try_loader(const struct setup *setup, const struct pinstage_field *fields, uint64_t field_count,
	       struct pinstage_loader_options options);

/* Also checks that the counts add up. */
struct pinstage_loader_info loader_info(const struct loader_fixture *fixture);
struct pinstage_batch_info batch_info(const struct pinstage_batch *batch);
struct pinstage_batch_field_info field_info(const struct pinstage_batch *batch, uint64_t field);

/* The next batch, which must come. It is not owned. */
struct pinstage_batch *take(const struct loader_fixture *fixture);
struct pinstage_batch *own_batch(struct pinstage_batch *batch);

/* For a call that is to fail. */
int try_next(const struct loader_fixture *fixture, int64_t timeout_ns);

/* Has PINSTAGE_LOADER_STATE_BYTES. */
uint8_t *saved_state(const struct loader_fixture *fixture);
int try_restore(const struct loader_fixture *fixture, const uint8_t *state);

/* Below, a position is where a step of all ranks starts in an epoch's order. */

uint64_t model_record_at(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position);

/* Checks the numbers, and the bytes of every field. */
void check_batch(const struct loader_fixture *fixture, const struct pinstage_batch *batch,
		 uint64_t epoch, uint64_t position);

/* These take, check and release. The first gives the position that it has come to. */
uint64_t check_next(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position,
		    uint64_t batches);
void check_rest_of_epoch(const struct loader_fixture *fixture, uint64_t epoch, uint64_t position);

#endif
