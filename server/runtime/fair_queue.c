#include "server/runtime/fair_queue.h"

#include <string.h>

void srv_fair_queue_init(srv_fair_queue *queue, uv_loop_t *loop, size_t at_once) {
    *queue = (srv_fair_queue){.loop = loop, .room = at_once};
    topo_list_init(&queue->heads);
}

/* If it was its owner's head, the next becomes that, just before `place`. */
static void stop_waiting(srv_fair_work *work, topo_list *place) {
    if (!topo_list_empty(&work->head) && !topo_list_empty(&work->siblings))
        topo_list_append(place,
                         &TOPO_CONTAINER_OF(work->siblings.next, srv_fair_work, siblings)->head);
    topo_list_remove(&work->head);
    topo_list_remove(&work->siblings);
    work->waiting = false;
}

static void run(uv_work_t *request) {
    srv_fair_work *work = TOPO_CONTAINER_OF(request, srv_fair_work, request);
    work->run(work);
}

static void start_next(srv_fair_queue *queue);

static void on_done(uv_work_t *request, int status) {
    (void)status;
    srv_fair_work *work = TOPO_CONTAINER_OF(request, srv_fair_work, request);
    work->queue->room++;
    start_next(work->queue);
    work->done(work);
}

static void start_next(srv_fair_queue *queue) {
    if (!queue->room || topo_list_empty(&queue->heads))
        return;
    srv_fair_work *work = TOPO_CONTAINER_OF(queue->heads.next, srv_fair_work, head);
    stop_waiting(work, &queue->heads);
    queue->room--;
    uv_queue_work(queue->loop, &work->request, run, on_done);
}

static srv_fair_work *head_of(srv_fair_queue *queue, const char *owner) {
    TOPO_LIST_FOREACH (link, &queue->heads)
        if (strcmp(TOPO_CONTAINER_OF(link, srv_fair_work, head)->owner, owner) == 0)
            return TOPO_CONTAINER_OF(link, srv_fair_work, head);
    return NULL;
}

void srv_fair_queue_add(srv_fair_queue *queue, srv_fair_work *work) {
    srv_fair_work *head = head_of(queue, work->owner);
    work->queue = queue;
    work->waiting = true;
    topo_list_init(&work->head);
    topo_list_init(&work->siblings);
    if (head)
        topo_list_append(&head->siblings, &work->siblings);
    else
        topo_list_append(&queue->heads, &work->head);
    start_next(queue);
}

void srv_fair_work_cancel(srv_fair_work *work) {
    if (!work->waiting)
        return;
    stop_waiting(work, &work->head);
    work->done(work);
}
