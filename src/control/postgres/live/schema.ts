// The tables of events, open questions and their attendants, as one migration.

export const LIVE = `
  CREATE TABLE event_streams (tenant text PRIMARY KEY, era text NOT NULL, count bigint NOT NULL);
  CREATE TABLE stream_events (
    tenant text REFERENCES event_streams ON DELETE CASCADE,
    number bigint,
    -- Set on the first event of each batch.
    batch uuid,
    -- Null stands for events that were lost.
    body text,
    PRIMARY KEY (tenant, number),
    UNIQUE (batch, tenant)
  );

  CREATE TABLE open_questions (
    id bigint PRIMARY KEY,
    home text NOT NULL REFERENCES homes ON DELETE CASCADE,
    -- The tenants that reach its workspace.
    audience text[] NOT NULL,
    workspace bigint NOT NULL,
    owners text[] NOT NULL,
    -- The epoch of the worker in which a command waits for the answer. Null for a missed question.
    waits_in integer,
    body text NOT NULL
  );
  CREATE INDEX open_questions_by_home ON open_questions (home);
  CREATE INDEX open_questions_by_audience ON open_questions USING gin (audience) WITH (fastupdate = off);
  CREATE INDEX open_questions_waiting ON open_questions (id) WHERE waits_in IS NOT NULL;

  CREATE TABLE attendants (id uuid PRIMARY KEY, tenant text NOT NULL, expires_at timestamptz NOT NULL, body text NOT NULL);
  CREATE INDEX attendants_by_tenant ON attendants (tenant);
`
