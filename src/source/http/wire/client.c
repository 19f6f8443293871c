/* SPDX-License-Identifier: MIT */
#include "source/http/wire/client.h"

#include "base/arith.h"
#include "base/interrupt.h"
#include "base/object.h"

#include <stdlib.h>
#include <sys/epoll.h>
#include <unistd.h>

#define DEFAULT_CONNECTIONS 16
#define MOST_IDLE_CLIENTS 32
#define EVENTS_AT_ONCE 64
#define MILLISECOND (1000 * PS_MICROSECOND)

struct ps_client {
	CURLM *multi;
	int epoll_fd;
	uint64_t curl_due; /* libcurl wants a call at this time. */
	unsigned int most_active, active_count;
	/* An active exchange keeps its place while it pauses, so a server in trouble gets less. */
	struct ps_exchange_list waiting, active, over;
};

/* The process's lock guards this. A child of fork() must leave its parent's connections alone. */
static struct {
	unsigned int generation;
	unsigned int count;
	struct ps_client *clients[MOST_IDLE_CLIENTS];
} idle;

/* A socket that cannot be watched looks like a server that stalls, and its try is repeated. */
static int watch_socket(CURL *handle, curl_socket_t fd, int what, void *argument, void *unused)
{
	const struct ps_client *client = argument;
	struct epoll_event event = { .events = (what & CURL_POLL_IN ? EPOLLIN : 0) |
					       (what & CURL_POLL_OUT ? EPOLLOUT : 0),
				     .data.fd = fd };

	(void)handle;
	(void)unused;
	if (what == CURL_POLL_REMOVE)
		epoll_ctl(client->epoll_fd, EPOLL_CTL_DEL, fd, NULL);
	else if (epoll_ctl(client->epoll_fd, EPOLL_CTL_ADD, fd, &event))
		epoll_ctl(client->epoll_fd, EPOLL_CTL_MOD, fd, &event);
	return 0;
}

static int set_timer(CURLM *multi, long milliseconds, void *argument)
{
	struct ps_client *client = argument;

	(void)multi;
	client->curl_due =
		milliseconds < 0 ? PS_NEVER : ps_now() + (uint64_t)milliseconds * MILLISECOND;
	return 0;
}

static void free_client(struct ps_client *client)
{
	if (client->multi)
		ps_curl.multi_cleanup(client->multi);
	if (client->epoll_fd >= 0)
		close(client->epoll_fd);
	free(client);
}

static int new_client(struct ps_client **out)
{
	struct ps_client *client = calloc(1, sizeof(*client));

	if (!client)
		return ps_fail_memory();
	client->multi = ps_curl.multi_init();
	client->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	if (client->epoll_fd < 0 || !client->multi) {
		int err = client->multi ? ps_fail_errno(errno, "cannot make a descriptor for URLs")
					: ps_fail_memory();

		free_client(client);
		return err;
	}
	client->curl_due = PS_NEVER;
	TAILQ_INIT(&client->waiting);
	TAILQ_INIT(&client->active);
	TAILQ_INIT(&client->over);
	ps_curl.multi_setopt(client->multi, CURLMOPT_SOCKETFUNCTION, watch_socket);
	ps_curl.multi_setopt(client->multi, CURLMOPT_SOCKETDATA, client);
	ps_curl.multi_setopt(client->multi, CURLMOPT_TIMERFUNCTION, set_timer);
	ps_curl.multi_setopt(client->multi, CURLMOPT_TIMERDATA, client);
	*out = client;
	return 0;
}

int ps_client_borrow(struct ps_client **out)
{
	struct ps_client *client;
	int err = ps_curl_load();

	if (err)
		return err;
	if (ps_process_lock(&idle.generation))
		idle.count = 0;
	client = idle.count ? idle.clients[--idle.count] : NULL;
	ps_process_unlock();
	err = client ? 0 : new_client(&client);
	if (err)
		return err;
	ps_client_limit(client, DEFAULT_CONNECTIONS);
	*out = client;
	return 0;
}

void ps_client_return(struct ps_client *client)
{
	bool kept;

	if (!client)
		return;
	if (ps_process_lock(&idle.generation))
		idle.count = 0;
	kept = idle.count < MOST_IDLE_CLIENTS;
	if (kept)
		idle.clients[idle.count++] = client;
	ps_process_unlock();
	if (!kept)
		free_client(client);
}

/* Two more connections are kept, for the hosts that only redirect. */
void ps_client_limit(struct ps_client *client, unsigned int connections)
{
	if (connections != client->most_active)
		ps_curl.multi_setopt(client->multi, CURLMOPT_MAXCONNECTS, (long)connections + 2);
	client->most_active = connections;
}

static void move_exchange(struct ps_client *client, struct ps_exchange *exchange,
			  struct ps_exchange_list *list)
{
	client->active_count += (list == &client->active) - (exchange->list == &client->active);
	if (exchange->list)
		TAILQ_REMOVE(exchange->list, exchange, link);
	if (list)
		TAILQ_INSERT_TAIL(list, exchange, link);
	exchange->list = list;
}

void ps_client_start(struct ps_client *client, struct ps_exchange *exchange)
{
	exchange->due = 0;
	move_exchange(client, exchange, &client->waiting);
}

static void drop_try(struct ps_client *client, struct ps_exchange *exchange)
{
	if (exchange->handle)
		ps_curl.multi_remove_handle(client->multi, exchange->handle);
	ps_exchange_drop_try(exchange);
}

void ps_client_cancel(struct ps_client *client, struct ps_exchange *exchange)
{
	if (!exchange->list)
		return;
	drop_try(client, exchange);
	move_exchange(client, exchange, NULL);
}

static void settle_try(struct ps_client *client, struct ps_exchange *exchange, int outcome)
{
	drop_try(client, exchange);
	if (outcome == PS_AGAIN)
		return;
	ps_error_save(&exchange->error, outcome);
	move_exchange(client, exchange, &client->over);
}

static void start_try(struct ps_client *client, struct ps_exchange *exchange)
{
	int err = ps_exchange_begin_try(exchange);

	if (!err && ps_curl.multi_add_handle(client->multi, exchange->handle))
		err = ps_fail_memory();
	if (err)
		settle_try(client, exchange, err);
}

static bool serve_sockets(struct ps_client *client)
{
	struct epoll_event events[EVENTS_AT_ONCE];
	int count = epoll_wait(client->epoll_fd, events, EVENTS_AT_ONCE, 0), running;

	for (int i = 0; i < count; i++)
		ps_curl.multi_socket_action(
			client->multi, events[i].data.fd,
			(events[i].events & EPOLLIN ? CURL_CSELECT_IN : 0) |
				(events[i].events & EPOLLOUT ? CURL_CSELECT_OUT : 0),
			&running);
	return count > 0;
}

/* An old libcurl does not set a timer again that came early, so one is always left running. */
static void serve_timer(struct ps_client *client)
{
	uint64_t now = ps_now();
	int running;

	if (now < client->curl_due)
		return;
	client->curl_due = now + 50 * MILLISECOND;
	ps_curl.multi_socket_action(client->multi, CURL_SOCKET_TIMEOUT, 0, &running);
}

static void collect_tries(struct ps_client *client)
{
	const CURLMsg *message;
	int left;

	while ((message = ps_curl.multi_info_read(client->multi, &left))) {
		char *private = NULL;
		struct ps_exchange *exchange;

		ps_curl.easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &private);
		exchange = (struct ps_exchange *)private;
		settle_try(client, exchange, ps_exchange_end_try(exchange, message->data.result));
	}
}

/* Now is a time before the sockets were last served, so a slow thread is not taken for a stall. */
static void serve_due_exchanges(struct ps_client *client, uint64_t now)
{
	struct ps_exchange *exchange, *next;

	while (client->active_count < client->most_active && !TAILQ_EMPTY(&client->waiting))
		move_exchange(client, TAILQ_FIRST(&client->waiting), &client->active);
	for (exchange = TAILQ_FIRST(&client->active); exchange; exchange = next) {
		next = TAILQ_NEXT(exchange, link);
		if (now < exchange->due)
			continue;
		if (exchange->handle)
			settle_try(client, exchange,
				   ps_exchange_end_try(exchange, CURLE_OPERATION_TIMEDOUT));
		else
			start_try(client, exchange);
	}
}

bool ps_client_run(struct ps_client *client)
{
	uint64_t now = ps_now();
	bool ready = client->active_count && serve_sockets(client);

	collect_tries(client);
	serve_due_exchanges(client, now);
	if (client->active_count)
		serve_timer(client);
	collect_tries(client);
	return ready;
}

struct ps_exchange *ps_client_reap(struct ps_client *client)
{
	struct ps_exchange *exchange = TAILQ_FIRST(&client->over);

	if (exchange)
		move_exchange(client, exchange, NULL);
	return exchange;
}

struct pollfd ps_client_watch(const struct ps_client *client, uint64_t *deadline)
{
	const struct ps_exchange *exchange;

	if (client->active_count < client->most_active && !TAILQ_EMPTY(&client->waiting))
		*deadline = 0;
	if (!client->active_count)
		return (struct pollfd){ .fd = -1 };
	*deadline = ps_min(*deadline, client->curl_due);
	TAILQ_FOREACH(exchange, &client->active, link)
		*deadline = ps_min(*deadline, exchange->due);
	return (struct pollfd){ .fd = client->epoll_fd, .events = POLLIN };
}

int ps_wait_for_server(struct pollfd fd, uint64_t deadline, const char *name)
{
	static _Thread_local uint64_t next_check;
	uint64_t now = ps_now();
	struct timespec nap;

	if (now >= next_check) {
		if (ps_interrupted())
			return ps_fail(EINTR, "the wait for %s was interrupted", name);
		next_check = now + PS_INTERRUPT_INTERVAL;
	}
	deadline = ps_min(deadline, next_check);
	nap = ps_timespec(deadline - ps_min(deadline, now));
	ppoll(&fd, 1, &nap, NULL);
	return 0;
}

static int await_exchanges(struct ps_client *client, unsigned int count, const char *name)
{
	int err = 0;

	while (!err && count) {
		uint64_t deadline = PS_NEVER;
		struct pollfd fd = ps_client_watch(client, &deadline);
		const struct ps_exchange *over;

		err = ps_wait_for_server(fd, deadline, name);
		if (!err)
			ps_client_run(client);
		for (; !err && (over = ps_client_reap(client)); count--)
			err = ps_error_raise(&over->error);
	}
	return err;
}

int ps_client_complete(struct ps_exchange *const *exchanges, unsigned int count)
{
	struct ps_client *client;
	int err = ps_client_borrow(&client);

	if (err)
		return err;
	for (unsigned int i = 0; i < count; i++)
		ps_client_start(client, exchanges[i]);
	err = count ? await_exchanges(client, count, exchanges[0]->resource->name) : 0;
	for (unsigned int i = 0; i < count; i++)
		ps_client_cancel(client, exchanges[i]);
	ps_client_return(client);
	return err;
}
