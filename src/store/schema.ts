// The catalog's tables, and the migration from the format that was released.
import { LOCAL_TENANT } from '../model/names.ts'

/** The first format that was released. */
export const OLDEST_FORMAT = 5

/** The tables of `OLDEST_FORMAT`. A new catalog starts with these and goes through the migration. */
export const SCHEMA = `
  CREATE TABLE objects (id TEXT NOT NULL UNIQUE, length INTEGER NOT NULL, pack INTEGER, offset INTEGER, bytes BLOB);
  CREATE TABLE lists (content TEXT PRIMARY KEY, chunks TEXT NOT NULL);
  CREATE TABLE loans (
    content TEXT, layer INTEGER, path TEXT NOT NULL, mtime TEXT NOT NULL, PRIMARY KEY (content, layer)
  ) WITHOUT ROWID;
  CREATE TABLE layers (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL,
    source TEXT, tree TEXT, bytes INTEGER, unsynced_boot TEXT
  );
  CREATE TABLE projects (
    id INTEGER PRIMARY KEY AUTOINCREMENT, root TEXT NOT NULL UNIQUE, identity TEXT NOT NULL,
    layout TEXT NOT NULL, layer INTEGER, host TEXT
  );
  CREATE TABLE workspaces (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL, name TEXT NOT NULL, created_at TEXT NOT NULL,
    base TEXT NOT NULL, head TEXT NOT NULL, settings TEXT NOT NULL, UNIQUE (project, name)
  );
  CREATE TABLE events (
    workspace INTEGER, seq INTEGER, step INTEGER NOT NULL, type TEXT NOT NULL, body TEXT NOT NULL, hash TEXT NOT NULL,
    seal TEXT NOT NULL DEFAULT '', PRIMARY KEY (workspace, seq)
  );
  CREATE INDEX events_by_step ON events (workspace, step, seq);
  CREATE INDEX events_by_type ON events (workspace, type, seq);
  CREATE TABLE rulebooks (root TEXT PRIMARY KEY, body TEXT NOT NULL);
  CREATE TABLE questions (
    id INTEGER PRIMARY KEY AUTOINCREMENT, workspace INTEGER NOT NULL, topic TEXT NOT NULL, state TEXT NOT NULL, body TEXT NOT NULL
  );
  CREATE INDEX questions_by_topic ON questions (workspace, topic);
  CREATE TABLE journals (id TEXT PRIMARY KEY, body TEXT NOT NULL);
  CREATE TABLE facts (name TEXT PRIMARY KEY, value TEXT NOT NULL);
  CREATE TABLE tokens (id INTEGER PRIMARY KEY AUTOINCREMENT, hash TEXT NOT NULL UNIQUE, body TEXT NOT NULL);
  CREATE TABLE previews (host TEXT PRIMARY KEY, workspace INTEGER NOT NULL, body TEXT NOT NULL);
  CREATE TABLE triggers (id INTEGER PRIMARY KEY AUTOINCREMENT, workspace INTEGER NOT NULL, body TEXT NOT NULL);
  CREATE TABLE links (
    project INTEGER NOT NULL, workspace INTEGER NOT NULL, step INTEGER NOT NULL, source INTEGER NOT NULL,
    source_step INTEGER NOT NULL, at TEXT NOT NULL, base TEXT NOT NULL, head TEXT NOT NULL
  );
  CREATE TABLE setups (
    id INTEGER PRIMARY KEY AUTOINCREMENT, project INTEGER NOT NULL, recipe TEXT NOT NULL, body TEXT NOT NULL
  );
  CREATE TABLE claims (family INTEGER, task TEXT, body TEXT NOT NULL, PRIMARY KEY (family, task));
  CREATE TABLE ledger (family INTEGER, key TEXT, status TEXT NOT NULL, body TEXT NOT NULL, result TEXT, PRIMARY KEY (family, key));
  CREATE INDEX ledger_by_status ON ledger (family, status);
  CREATE TABLE provenance (root TEXT, text TEXT, body TEXT NOT NULL, PRIMARY KEY (root, text));
  CREATE TABLE heads (workspace INTEGER PRIMARY KEY, seq INTEGER NOT NULL, hash TEXT NOT NULL, signature TEXT NOT NULL);
  CREATE TABLE removed (id INTEGER PRIMARY KEY, root TEXT NOT NULL, name TEXT NOT NULL, body TEXT NOT NULL);
  CREATE INDEX removed_by_name ON removed (root, name);
`

/**
 * Adds the history graph. The daemon then fills it from the logs and from `links`, and drops that table
 * (`src/workspace/migration.ts`).
 */
const HISTORY_GRAPH = `
  CREATE TABLE nodes (
    project INTEGER, id INTEGER, parents TEXT NOT NULL, tree TEXT, host INTEGER NOT NULL, PRIMARY KEY (project, id)
  ) WITHOUT ROWID;
  CREATE TABLE positions (
    workspace INTEGER, step INTEGER, project INTEGER NOT NULL, outside INTEGER NOT NULL, joins TEXT,
    PRIMARY KEY (workspace, step)
  ) WITHOUT ROWID;
  CREATE TABLE sources (
    project INTEGER NOT NULL, workspace INTEGER NOT NULL, step INTEGER NOT NULL,
    source INTEGER NOT NULL, source_step INTEGER NOT NULL
  );
  CREATE INDEX sources_by_source ON sources (source);
  CREATE TABLE sizes (workspace INTEGER PRIMARY KEY, seq INTEGER NOT NULL, bytes INTEGER NOT NULL);
  INSERT INTO sources SELECT project, workspace, step, source, source_step FROM links;
`

/**
 * Turns the ledgers of each workspace and its forks into one for the project, including those of removed workspaces
 * that can come back. Where several have one key, done wins over unsettled, and unsettled over failed. Settings may be
 * invalid JSON here, because `fsck --repair` mends those only after the migration.
 */
const PROJECT_LEDGER = `
  ALTER TABLE ledger RENAME TO family_ledger;
  CREATE TABLE ledger (root TEXT, key TEXT, status TEXT NOT NULL, body TEXT NOT NULL, result TEXT, PRIMARY KEY (root, key));
  WITH members (family, root) AS (
    SELECT coalesce(iif(json_valid(settings), settings ->> 'family', NULL), workspaces.id), root
    FROM workspaces JOIN projects ON projects.id = project
    UNION SELECT body ->> '$.files.family', root FROM removed WHERE json_valid(body)
  )
  INSERT OR IGNORE INTO ledger (rowid, root, key, status, body, result)
    SELECT old.rowid, coalesce(nullif(root, ''), old.family), key, status, json_set(body, '$.family', old.family), result
    FROM family_ledger AS old LEFT JOIN members ON members.family = old.family
    ORDER BY status != 'done', status != 'unsettled', old.rowid DESC;
  DROP TABLE family_ledger;
  CREATE INDEX ledger_by_status ON ledger (root, status);
`

/** An expression that gives a new random UUID for each row. */
const UUID = `lower(printf('%s-%s-4%.3s-%x%.3s-%s', hex(randomblob(4)), hex(randomblob(2)), hex(randomblob(2)),
  8 + (random() & 3), hex(randomblob(2)), hex(randomblob(6))))`

/**
 * Gives workspaces and projects a global id and a tenant. The daemon then signs each head again over that id, if its
 * old signature holds (`src/evidence/chain.ts`).
 */
const GLOBAL_IDS = `
  ALTER TABLE projects ADD global_id TEXT NOT NULL DEFAULT '';
  ALTER TABLE projects ADD tenant TEXT NOT NULL DEFAULT '${LOCAL_TENANT}';
  UPDATE projects SET global_id = ${UUID};
  ALTER TABLE workspaces ADD global_id TEXT NOT NULL DEFAULT '';
  ALTER TABLE workspaces ADD tenant TEXT NOT NULL DEFAULT '${LOCAL_TENANT}';
  UPDATE workspaces SET global_id = ${UUID};
  ALTER TABLE heads ADD global_id TEXT NOT NULL DEFAULT '';
  ALTER TABLE heads ADD key TEXT;
  ALTER TABLE heads ADD seal TEXT;
  UPDATE heads SET global_id = coalesce((SELECT global_id FROM workspaces WHERE id = heads.workspace), ${UUID});
`

/**
 * Adds the control plane's table of workspaces, which the daemon fills when it starts. Numeric ids now come from that
 * table, and go on from the last that was given out.
 */
const REGISTRATIONS = `
  CREATE TABLE registrations (
    id INTEGER PRIMARY KEY AUTOINCREMENT, global_id TEXT NOT NULL, tenant TEXT NOT NULL, project TEXT NOT NULL,
    name TEXT, family INTEGER NOT NULL, host TEXT NOT NULL, UNIQUE (project, name)
  );
  INSERT INTO sqlite_sequence SELECT 'registrations', seq FROM sqlite_sequence WHERE name = 'workspaces';
  INSERT INTO facts VALUES ('host id', json_quote(${UUID}));
  ALTER TABLE projects ADD has_effects INTEGER NOT NULL DEFAULT 0;
  UPDATE projects SET has_effects = root IN (SELECT root FROM ledger);
`

/**
 * Records which workspace last wrote each row of provenance. Of older rows, only some say so, and none says where its
 * doubt arose, which 0 stands for. A symlink's row is now stored under the hash of its target.
 */
const PROVENANCE_WRITERS = `
  ALTER TABLE provenance ADD workspace INTEGER;
  CREATE INDEX provenance_by_workspace ON provenance (workspace);
  UPDATE provenance SET workspace = body ->> '$.home.id' WHERE json_valid(body);
  UPDATE provenance SET body = json_set(body, '$.doubtedIn', 0) WHERE iif(json_valid(body), body ->> 'doubt', NULL) NOT NULL;
  UPDATE provenance SET text = 'link ' || sha256(substr(text, 6)) WHERE text GLOB 'link *';
`

/** Adds the text of prompts, which is no part of the signed log. */
const PROMPTS =
  'CREATE TABLE prompts (workspace INTEGER, step INTEGER, words TEXT NOT NULL, PRIMARY KEY (workspace, step));'

/** Adds tenants. All that the store already has belongs to the first, which is the daemon's own user. */
const TENANTS = `
  CREATE TABLE tenants (name TEXT PRIMARY KEY, body TEXT NOT NULL);
  INSERT INTO tenants VALUES (
    '${LOCAL_TENANT}', json_object('name', '${LOCAL_TENANT}', 'createdAt', strftime('%Y-%m-%dT%H:%M:%fZ'))
  );
  UPDATE tokens SET body = json_set(body, '$.tenant', '${LOCAL_TENANT}') WHERE json_valid(body);
  ALTER TABLE removed ADD tenant TEXT NOT NULL DEFAULT '${LOCAL_TENANT}';
  ALTER TABLE tokens ADD tenant TEXT NOT NULL DEFAULT '${LOCAL_TENANT}';
  CREATE INDEX tokens_by_tenant ON tokens (tenant);
  CREATE INDEX projects_by_tenant ON projects (tenant);
  CREATE INDEX removed_by_tenant ON removed (tenant);
  CREATE INDEX triggers_by_workspace ON triggers (workspace);
  CREATE INDEX previews_by_workspace ON previews (workspace);
  CREATE INDEX registrations_by_tenant ON registrations (tenant);
  CREATE INDEX workspaces_by_tenant ON workspaces (tenant);
  CREATE INDEX workspaces_by_name ON workspaces (name);
`

/** Adds tenants' secrets. Their values are encrypted with a key that is not in the catalog. */
const SECRETS = 'CREATE TABLE secrets (tenant TEXT, name TEXT, body TEXT NOT NULL, PRIMARY KEY (tenant, name));'

/** Adds the audit log. An id is never used again, so that a reader can go on from the last that it saw. */
const AUDIT = `
  CREATE TABLE audit (id INTEGER PRIMARY KEY AUTOINCREMENT, tenant TEXT, body TEXT NOT NULL);
  CREATE INDEX audit_by_tenant ON audit (tenant);
`

/** Adds templates, and an index of the nodes at which their workspaces start. */
const TEMPLATES = `
  CREATE TABLE templates (tenant TEXT, name TEXT, id TEXT NOT NULL UNIQUE, body TEXT NOT NULL, PRIMARY KEY (tenant, name));
  CREATE INDEX nodes_without_parents ON nodes (project, tree) WHERE parents = '[]';
`

/** An expression over a JSON column. It is null for a damaged row, which must not stop a query about the others. */
const within = (column: string, expression: string): string => `iif(json_valid(${column}), ${expression}, NULL)`
const [CHOSEN_END, IMPOSED_END] = ["settings ->> 'expiresAt'", "settings ->> 'endsAt'"]

/** Expressions that have an index. SQLite uses it only for a query that has the very same text. */
export const INDEXED = {
  workspaceEnd: within('settings', `coalesce(min(${CHOSEN_END}, ${IMPOSED_END}), ${CHOSEN_END}, ${IMPOSED_END})`),
  workspaceFamily: within('settings', "settings ->> 'family'"),
  isUnfinished: within(
    'settings',
    "settings -> 'open' != '[]' OR settings -> 'sessions' != '{}' OR settings ->> '$.disk.condition' = 'ahead'",
  ),
  /** An E2B sandbox that runs, or that resumes by itself. */
  isUsableSandbox: within(
    'settings',
    `settings -> 'sandbox' NOT NULL AND (${CHOSEN_END} NOT NULL OR settings ->> '$.sandbox.autoResume')`,
  ),
  /** These two are null once a removed workspace's files are freed. */
  removedProject: within('body', "body ->> '$.files.workspace.project'"),
  removedFamily: within('body', "body ->> '$.files.family'"),
}

/** With these, starting the daemon and serving a tenant read nothing of the other tenants' workspaces. */
const INDEXES = `
  CREATE INDEX workspaces_by_end ON workspaces (${INDEXED.workspaceEnd}) WHERE ${INDEXED.workspaceEnd} NOT NULL;
  CREATE INDEX workspaces_by_family ON workspaces (${INDEXED.workspaceFamily});
  CREATE INDEX unfinished_workspaces ON workspaces (id) WHERE ${INDEXED.isUnfinished};
  CREATE INDEX usable_sandboxes ON workspaces (id) WHERE ${INDEXED.isUsableSandbox};
  CREATE INDEX removed_by_project ON removed (${INDEXED.removedProject});
  CREATE INDEX removed_by_family ON removed (${INDEXED.removedFamily});
  CREATE INDEX sources_by_project ON sources (project);
  CREATE INDEX setups_by_project ON setups (project, recipe);
  CREATE INDEX registrations_by_family ON registrations (family);
`

/** Adds what tenants have used. `created` is when the tenant was, and `hour` is in milliseconds since the epoch. */
const USAGE = `
  CREATE TABLE usage (
    tenant TEXT, created TEXT, host TEXT, hour INTEGER, awake REAL NOT NULL, cpu REAL NOT NULL, memory REAL NOT NULL,
    bytes_in REAL NOT NULL, bytes_out REAL NOT NULL, disk_change REAL NOT NULL, disk_lag REAL NOT NULL,
    PRIMARY KEY (tenant, created, host, hour)
  );
`

/** The SQL that leads from `OLDEST_FORMAT` to `STORE_FORMAT`. */
export const MIGRATION = [
  HISTORY_GRAPH,
  PROJECT_LEDGER,
  GLOBAL_IDS,
  REGISTRATIONS,
  PROVENANCE_WRITERS,
  PROMPTS,
  TENANTS,
  USAGE,
  SECRETS,
  AUDIT,
  TEMPLATES,
  INDEXES,
].join('')

/** The version of everything in PAWL_HOME: this schema, packs, trees and events. */
export const STORE_FORMAT = 6
