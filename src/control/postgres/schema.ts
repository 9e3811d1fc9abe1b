// The control plane's tables. Names sort by their bytes, as in SQLite, whatever the database's locale is.
import { LOCAL_TENANT } from '../../model/names.ts'

/** Keeps `workspace_counts` true, so that checking a limit takes no longer with 100,000 workspaces than with 100. */
const COUNTS = `
  CREATE TABLE workspace_counts (scope text, name text, count bigint NOT NULL, PRIMARY KEY (scope, name));
  CREATE FUNCTION count_workspaces() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    INSERT INTO workspace_counts
      SELECT scope, place, count(*) * TG_ARGV[0]::int
      FROM changed, LATERAL (VALUES ('tenant', tenant), ('project', project)) AS places (scope, place)
      WHERE name IS NOT NULL GROUP BY scope, place ORDER BY scope DESC, place
    ON CONFLICT (scope, name) DO UPDATE SET count = workspace_counts.count + excluded.count;
    DELETE FROM workspace_counts WHERE count = 0
      AND (scope, name) IN (SELECT 'tenant', tenant FROM changed UNION SELECT 'project', project FROM changed);
    RETURN NULL;
  END $$;
  CREATE TRIGGER count_inserted AFTER INSERT ON registrations REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION count_workspaces('1');
  CREATE TRIGGER count_deleted AFTER DELETE ON registrations REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION count_workspaces('-1');
  CREATE TRIGGER count_new AFTER UPDATE ON registrations REFERENCING NEW TABLE AS changed
    EXECUTE FUNCTION count_workspaces('1');
  CREATE TRIGGER count_old AFTER UPDATE ON registrations REFERENCING OLD TABLE AS changed
    EXECUTE FUNCTION count_workspaces('-1');`

export const CONTROL_PLANE = `
  CREATE TABLE ids (last bigint NOT NULL);
  INSERT INTO ids VALUES (0);

  CREATE TABLE tenants (name text COLLATE "C" PRIMARY KEY, is_closed boolean NOT NULL, body text NOT NULL);
  INSERT INTO tenants VALUES ('${LOCAL_TENANT}', false, json_build_object(
    'name', '${LOCAL_TENANT}', 'createdAt', to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.MS"Z"')
  ));
  CREATE TABLE default_limits (body text NOT NULL);
  INSERT INTO default_limits VALUES ('{}');

  CREATE TABLE tokens (
    id bigint PRIMARY KEY, hash text NOT NULL UNIQUE, tenant text NOT NULL, parent bigint, expires_at timestamptz,
    is_once boolean NOT NULL, is_revoked boolean NOT NULL DEFAULT false, body text NOT NULL
  );
  CREATE INDEX ON tokens (tenant, expires_at);
  CREATE INDEX ON tokens (parent);

  CREATE TABLE secrets (tenant text, name text COLLATE "C", body text NOT NULL, PRIMARY KEY (tenant, name));
  CREATE TABLE templates (
    tenant text, name text COLLATE "C", id text NOT NULL UNIQUE, body text NOT NULL, PRIMARY KEY (tenant, name)
  );
  CREATE TABLE claims (family bigint, task text, body text NOT NULL, PRIMARY KEY (family, task));
  CREATE TABLE ledger (
    root text, key text, status text NOT NULL, body text NOT NULL, result text, position bigserial,
    PRIMARY KEY (root, key)
  );

  CREATE TABLE registrations (
    id bigint PRIMARY KEY, global_id text NOT NULL, tenant text NOT NULL, project text NOT NULL, name text COLLATE "C",
    family bigint NOT NULL, host text NOT NULL, UNIQUE (project, name)
  );
  CREATE INDEX ON registrations (tenant, id);
  CREATE INDEX ON registrations (family);
  CREATE INDEX ON registrations (host);
  ${COUNTS}

  CREATE TABLE usage (
    tenant text COLLATE "C", created text COLLATE "C", hour bigint, awake float8 NOT NULL, cpu float8 NOT NULL,
    memory float8 NOT NULL, bytes_in float8 NOT NULL, bytes_out float8 NOT NULL, disk_change float8 NOT NULL,
    disk_lag float8 NOT NULL, PRIMARY KEY (tenant, created, hour)
  );
  CREATE TABLE usage_disks (host text, tenant text, created text, bytes float8 NOT NULL, PRIMARY KEY (host, tenant, created));
  CREATE TABLE usage_batches (host text PRIMARY KEY, body text NOT NULL);

  CREATE TABLE audit (
    id bigserial PRIMARY KEY, key uuid NOT NULL UNIQUE, at timestamptz NOT NULL DEFAULT now(), tenant text,
    body text NOT NULL
  );
  CREATE INDEX ON audit (tenant, id);
  CREATE INDEX ON audit (at);`
