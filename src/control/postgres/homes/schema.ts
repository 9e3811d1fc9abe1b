// The tables of homes, workers and directories, as one migration.

export const HOMES = `
  CREATE TABLE homes (
    id text PRIMARY KEY,
    tenant text NOT NULL,
    epoch integer NOT NULL DEFAULT 0,
    worker text,
    head text,
    -- Orders the publications of one epoch.
    sequence integer NOT NULL DEFAULT 0,
    published_at timestamptz,
    was_lost boolean NOT NULL DEFAULT false,
    -- How many workers in a row have ended early without releasing it.
    failures integer NOT NULL DEFAULT 0,
    bytes bigint NOT NULL DEFAULT 0,
    wake_at timestamptz,
    -- When a gateway next wakes it. Null while a worker holds it.
    due_at timestamptz
  );
  CREATE INDEX homes_by_tenant ON homes (tenant);
  CREATE INDEX homes_by_due ON homes (due_at) WHERE due_at IS NOT NULL;

  CREATE TABLE workers (
    id text PRIMARY KEY,
    state text NOT NULL,
    release text NOT NULL,
    -- A random name for the process that has joined.
    process text,
    address text,
    machine text,
    home text,
    failure text,
    added_at timestamptz NOT NULL DEFAULT now(),
    assigned_at timestamptz,
    -- Until when a gateway wants it as a spare.
    wanted_until timestamptz NOT NULL,
    lease interval NOT NULL DEFAULT '0',
    -- The end of its lease or, once it has ended, when its job is stopped.
    expires_at timestamptz NOT NULL
  );
  CREATE INDEX workers_unassigned ON workers (release, added_at) WHERE state IN ('starting', 'spare');
  CREATE FUNCTION announce_worker() RETURNS trigger LANGUAGE plpgsql AS $$
    BEGIN PERFORM pg_notify('workers', NEW.id); RETURN NULL; END
  $$;
  CREATE TRIGGER announce AFTER UPDATE ON workers FOR EACH ROW WHEN (OLD.state <> NEW.state)
    EXECUTE FUNCTION announce_worker();

  CREATE TABLE listings (
    id bigint,
    home text REFERENCES homes ON DELETE CASCADE,
    tenant text COLLATE "C" NOT NULL,
    is_removed boolean NOT NULL,
    -- Hashes of what it can be selected by: its name, its labels and its owners.
    terms text[] NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (id, home)
  );
  CREATE INDEX listings_by_home ON listings (home);
  CREATE INDEX listings_by_tenant ON listings (tenant, is_removed);
  CREATE INDEX listings_by_term ON listings USING gin (terms) WITH (fastupdate = off);

  CREATE TABLE routes (
    kind text,
    -- A hash, so that whatever a client sends can be looked up.
    key text,
    home text REFERENCES homes ON DELETE CASCADE,
    workspace bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (kind, key, home)
  );
  CREATE INDEX routes_by_home ON routes (home, workspace);
  CREATE INDEX routes_by_kind ON routes (kind, workspace);
`
