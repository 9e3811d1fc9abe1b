// The tables `home_awake`, `home_disks` and `tenant_disks`: what each home takes of its tenant's limits.
import type { Lease } from '../homes.ts'
import type { Awake, DiskUse, OtherHosts } from '../other-hosts.ts'
import type { Database } from './database.ts'
import { holdLease } from './homes/workers.ts'

/** A trigger keeps each tenant's sum, so that nobody adds up its sleeping homes. */
export const HOME_SHARES = `
  CREATE TABLE home_awake (
    tenant text, home text REFERENCES homes ON DELETE CASCADE, epoch integer NOT NULL, count integer NOT NULL,
    memory bigint NOT NULL, PRIMARY KEY (tenant, home)
  );
  CREATE INDEX ON home_awake (home);
  CREATE TABLE home_disks (
    home text REFERENCES homes ON DELETE CASCADE, tenant text, files bigint NOT NULL, stored bigint NOT NULL,
    PRIMARY KEY (home, tenant)
  );
  CREATE TABLE tenant_disks (tenant text PRIMARY KEY, files bigint NOT NULL, stored bigint NOT NULL);
  CREATE FUNCTION sum_disks() RETURNS trigger LANGUAGE plpgsql AS $$
  BEGIN
    INSERT INTO tenant_disks VALUES (
      coalesce(NEW.tenant, OLD.tenant),
      coalesce(NEW.files, 0) - coalesce(OLD.files, 0),
      coalesce(NEW.stored, 0) - coalesce(OLD.stored, 0)
    ) ON CONFLICT (tenant) DO UPDATE
      SET files = tenant_disks.files + excluded.files, stored = tenant_disks.stored + excluded.stored;
    RETURN NULL;
  END $$;
  CREATE TRIGGER sum_disks AFTER INSERT OR UPDATE OR DELETE ON home_disks FOR EACH ROW EXECUTE FUNCTION sum_disks();`

/** A row counts only under the lease that wrote it, so a lost machine gives its room back when its lease ends. */
const AWAKE_ELSEWHERE = `
  SELECT coalesce(sum(count), 0) AS count, coalesce(sum(memory), 0) AS memory
  FROM home_awake JOIN homes ON homes.id = home AND homes.epoch = home_awake.epoch
  WHERE home_awake.tenant = $1 AND home != $2 AND worker IS NOT NULL`

const PUT_AWAKE = `
  INSERT INTO home_awake VALUES ($1, $2, $3, $4, $5)
  ON CONFLICT (tenant, home) DO UPDATE SET epoch = $3, count = $4, memory = $5`

const PUT_DISK = `
  INSERT INTO home_disks VALUES ($1, $2, $3, $4) ON CONFLICT (home, tenant) DO UPDATE SET files = $3, stored = $4`

const DISKS = `
  SELECT coalesce(sum(total.files) - coalesce(sum(own.files), 0), 0) AS files,
    coalesce(sum(total.stored) - coalesce(sum(own.stored), 0), 0) AS stored,
    coalesce(bool_or(own.files = $3 AND own.stored = $4), false) AS "isRecorded"
  FROM tenant_disks AS total LEFT JOIN home_disks AS own ON own.tenant = total.tenant AND own.home = $1
  WHERE total.tenant = $2`

export function postgresOtherHosts(database: Database, lease: Lease): OtherHosts {
  const { home, epoch } = lease
  return {
    shareAwake: (tenant, { count, memory }, check) =>
      database.transaction(async (transaction) => {
        await holdLease(transaction, lease)
        await transaction.lock(`awake ${tenant}`)
        if (check) check((await transaction.get(AWAKE_ELSEWHERE, tenant, home)) as Awake)
        if (count > 0) await transaction.run(PUT_AWAKE, tenant, home, epoch, count, Math.ceil(memory))
        else await transaction.run('DELETE FROM home_awake WHERE tenant = $1 AND home = $2', tenant, home)
      }),
    async shareDisk(tenant, here) {
      const values = [home, tenant, Math.ceil(here.files), Math.ceil(here.stored)]
      const { isRecorded, ...elsewhere } = (await database.get(DISKS, ...values)) as DiskUse & { isRecorded: boolean }
      if (!isRecorded)
        await database.transaction(async (transaction) => {
          await holdLease(transaction, lease)
          await transaction.run(PUT_DISK, ...values)
        })
      return elsewhere
    },
  }
}
