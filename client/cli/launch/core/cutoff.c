/* A launcher that has lost the daemon: what it asks other launchers, and what it tells them. */
#include <signal.h>
#include <stdio.h>

#include "client/cli/launch/core/task.h"

/* With the network split, workers stop this long after the daemon's grace period. */
#define SPLIT_MARGIN_MS 5000

static bool is_running(const cli_task *task) {
    return task->report.state == CLI_WORKERS(RUNNING) && !task->stopping;
}

static void stop(cli_steps *steps, cli_task *task, const cli_failure *why) {
    cli_steps_say(steps, task, "stopping the workers: %s", why->cause);
    cli_task_fail(steps, task, why);
    cli_task_stop(steps, task, SIGTERM);
}

/* A host that has never answered may be behind a firewall. But if the daemon misses hosts before it
 * has had them all for a grace period, the likelier cause is that they went as the attempt began.
 */
static bool was_never_whole(cli_steps *steps, cli_task *task) {
    const Topod__V1__JoinResponse *reply = steps->reply;
    bool ready = !reply->readiness || reply->readiness->ready;
    task->was_whole |= task->whole_ms != CLI_NEVER &&
                       cli_steps_due(steps, task->whole_ms + reply->grace_period_ms);
    task->whole_ms =
        ready && steps->lost_ms == CLI_NEVER ? TOPO_MIN(task->whole_ms, steps->now_ms) : CLI_NEVER;
    return !ready && !task->was_whole && task->report.ticket->host_count > 1 &&
           cli_neighbours_lack_one(&task->neighbours, steps->now_ms);
}

static void judge(cli_steps *steps, cli_task *task, int64_t start) {
    const char *lost = cli_neighbours_lost(&task->neighbours, steps->now_ms);
    bool over = cli_endings_have(&steps->endings, task->world, start);
    bool peer_lost = was_never_whole(steps, task) || over || lost;
    if (peer_lost != task->report.peer_lost) {
        task->report.peer_lost = peer_lost;
        steps->reports_changed = true;
    }
    if (steps->lost_ms == CLI_NEVER)
        return;
    cli_failure why = {.exit_code = 1, .secondary = true};
    if (over) {
        task->overtaken = true;
        snprintf(why.cause, sizeof why.cause, "other hosts say that the attempt is over");
        stop(steps, task, &why);
    } else if (lost && cli_steps_due(steps, steps->lost_ms + steps->reply->grace_period_ms +
                                                SPLIT_MARGIN_MS)) {
        cli_endings_add(&steps->endings, task->world, start);
        snprintf(why.cause, sizeof why.cause, "it could reach neither the daemon nor %s", lost);
        stop(steps, task, &why);
    }
}

void cli_task_consult(cli_steps *steps, cli_task *task) {
    const Topod__V1__Ticket *ticket = task->report.ticket;
    const cli_note *last = &task->neighbours.question;
    if (!ticket || !ticket->position || (last->over && last->finished))
        return;
    cli_note question = {.from = cli_host_id(steps->config.host),
                         .world = task->world,
                         .attempt_start_unix_ms = ticket->run->attempt_start_unix_ms,
                         .asked_ms = steps->now_ms};
    /* Once before the verdict, so that a pause is noticed first; and once after, to pass it on. */
    for (int pass = 0; pass < 2; pass++) {
        question.over =
            cli_endings_have(&steps->endings, task->world, question.attempt_start_unix_ms);
        question.finished = !is_running(task);
        cli_steps_due(steps, cli_neighbours_ask(&task->neighbours, &question,
                                                steps->config.effects->ask, steps->config.user));
        if (!pass && is_running(task))
            judge(steps, task, question.attempt_start_unix_ms);
    }
    if (is_running(task) && cli_neighbours_are_hidden(&task->neighbours, steps->now_ms))
        cli_steps_say(steps, task,
                      "other hosts, such as %s, do not answer on UDP port %u, so if this one is "
                      "cut off from the daemon its workers will not be stopped; see --peer-port",
                      task->neighbours.all[0].peer->host, task->neighbours.all[0].peer->port);
}

static cli_neighbour *find_sender(const cli_steps *steps, const cli_note *note, cli_task **task) {
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        cli_neighbour *found = cli_neighbours_find(&(*task = CLI_TASK_AT(link))->neighbours, note);
        if (found)
            return found;
    }
    return NULL;
}

static void take_note(cli_steps *steps, cli_neighbour *sender, const cli_note *note) {
    if (note->over)
        cli_endings_add(&steps->endings, note->world, note->attempt_start_unix_ms);
    if (sender)
        sender->finished = note->finished;
}

cli_note cli_steps_answer(cli_steps *steps, const cli_note *question, uint64_t now_ms) {
    cli_task *task;
    take_note(steps, find_sender(steps, question, &task), question);
    cli_note answer = *question;
    answer.from = cli_host_id(steps->config.host);
    answer.over =
        cli_endings_have(&steps->endings, question->world, question->attempt_start_unix_ms);
    answer.finished = true;
    TOPO_LIST_FOREACH (link, &steps->tasks) {
        task = CLI_TASK_AT(link);
        if (task->report.state == CLI_WORKERS(RUNNING))
            answer.finished = false;
        if (task->world == question->world && cli_task_has_ended(task)) {
            answer.finished = true;
            break;
        }
    }
    /* A spare waits for as long as the run lasts, and a question shows that it does. */
    if (cli_steps_stand_by(steps) && !steps->leaving && !question->finished && !answer.over) {
        answer.finished = false;
        steps->waiting_since_ms = steps->waiting_since_ms == CLI_NEVER ? CLI_NEVER : now_ms;
    }
    return answer;
}

const char *cli_steps_key_for(const cli_steps *steps, const cli_note *answer) {
    cli_task *task;
    const cli_neighbour *sender = find_sender(steps, answer, &task);
    return sender ? sender->peer->key : NULL;
}

void cli_steps_learn(cli_steps *steps, const cli_note *answer) {
    cli_task *task;
    cli_neighbour *sender = find_sender(steps, answer, &task);
    if (!sender || answer->asked_ms < sender->heard_ms || answer->asked_ms > steps->now_ms)
        return;
    take_note(steps, sender, answer);
    sender->heard_ms = answer->asked_ms;
    task->neighbours.any_heard = true;
}
