// Asking the daemon, and what it has answered.

const SILENT_AFTER_MS = 2500;
const GIVE_UP_AFTER_MS = 30000;

// The token lasts as long as the tab, and travels only in a header.
export const token = {
  get: () => sessionStorage.getItem("token"),
  set: (secret) => sessionStorage.setItem("token", secret),
  forget: () => sessionStorage.removeItem("token"),
};

// All that one caller has been told. Signing out drops it whole, with any replies still on their way.
export class Session {
  list = null; // the reply to /api/jobs
  job = null; // `name`, its `entry` in the list, `about` and `map`
  detail = null; // `rank`, `shards` and `nextPage`, of that revision

  #onSilence;
  #status = null;

  // `onSilence` is called when a reply is overdue. The request carries on.
  constructor(onSilence) {
    this.#onSilence = onSilence;
  }

  // Reads /api/jobs/PATH. A refusal throws an Error with the daemon's words and its `status`.
  async #ask(path = "") {
    const headers = token.get() ? { Authorization: `Bearer ${token.get()}` } : {};
    const overdue = setTimeout(this.#onSilence, SILENT_AFTER_MS);
    try {
      const reply = await fetch(`api/jobs${path}`, { headers, signal: AbortSignal.timeout(GIVE_UP_AFTER_MS) });
      if (!reply.ok) throw Object.assign(new Error(await reply.text()), { status: reply.status });
      return await reply.json();
    } finally {
      clearTimeout(overdue);
    }
  }

  async loadList() {
    this.list = await this.#ask();
  }

  // Naming every host of a large job is real work for the daemon. So while the job's entry in the
  // list stays the same, its status is asked for less often the longer that took.
  async #askStatus(entry) {
    const [text, start] = [JSON.stringify(entry), performance.now()];
    if (this.#status?.text !== text || start > this.#status.expiry) {
      const about = await this.#ask(`/${entry.name}`);
      this.#status = { text, about, expiry: start + Math.min(50 * (performance.now() - start), 10000) };
    }
    return this.#status.about;
  }

  // This and loadRank return false if the job changed between two of the daemon's replies.
  async loadJob(name) {
    const entry = this.list.jobs.find((job) => job.name === name);
    if (!entry) {
      this.job = this.detail = null;
      return true;
    }
    const about = await this.#askStatus(entry);
    // A daemon with a new store numbers revisions from 1 again.
    const key = `${name} ${about.job.revision} ${about.job.update_unix_ms}`;
    let map = this.job?.map;
    if (key !== this.job?.key) {
      map = await this.#ask(`/${name}/map`);
      if (map.revision !== about.job.revision) {
        this.#status = null;
        return false;
      }
      this.detail = null;
    }
    this.job = { name, key, entry, about, map };
    return true;
  }

  async loadRank(wanted) {
    if (wanted === null || !(wanted < this.job?.map.rank_count)) {
      this.detail = null;
    } else if (wanted !== this.detail?.rank.rank) {
      const path = `/${this.job.name}/ranks/${wanted}`;
      const [rank, page] = await Promise.all([this.#ask(path), this.#ask(`${path}/shards`)]);
      if (![rank, page].every(({ revision }) => revision === this.job.map.revision)) return false;
      this.detail = { path, rank, shards: page.shards, nextPage: page.next_page_token };
    }
    return true;
  }

  async loadMoreShards() {
    const { detail } = this;
    const { path, nextPage } = detail;
    const page = await this.#ask(`${path}/shards?page_token=${encodeURIComponent(nextPage)}`);
    if (detail.nextPage !== nextPage) return; // it was asked for twice
    detail.shards.push(...page.shards);
    detail.nextPage = page.next_page_token;
  }
}
