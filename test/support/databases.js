// Real databases under write load. Each adds amounts to accounts and lists them as transfers, so its rows must always add up.
// Each has two shell scripts. `load` prints `up` and runs for ever. `check` recovers the files, and prints `ok` and
// the number of transfers.
import { existsSync, readdirSync } from 'node:fs'

const isRoot = process.getuid() === 0

export function sqlite(journal) {
  const load = `import os, random, sqlite3
db = sqlite3.connect('bank.db', isolation_level=None)
db.executescript('''pragma journal_mode = ${journal}; pragma cache_size = 20;
  create table accounts(id integer primary key, balance, note); create index by_note on accounts(note);
  create table transfers(id integer primary key, amount)''')
db.execute('begin')
db.executemany('insert into accounts values(?, 0, ?)', [(n, os.urandom(300)) for n in range(10000)])
db.execute('commit'); print('up', flush=True)
while True:
  db.execute('begin')
  for _ in range(20):
    amount = random.randrange(100); db.execute('insert into transfers(amount) values(?)', [amount])
    db.execute('update accounts set balance = balance + ?, note = ? where id = ?', [amount, os.urandom(300), random.randrange(10000)])
  db.execute('commit')`
  return {
    load: `exec /usr/bin/python3 - << 'END'\n${load}\nEND`,
    check: `sqlite3 bank.db 'pragma integrity_check' 'select count(*) from transfers
      having count(*) % 20 = 0 and total(amount) = (select total(balance) from accounts)'`,
  }
}

export function postgres() {
  const [version] = existsSync('/usr/lib/postgresql') ? readdirSync('/usr/lib/postgresql') : []
  // PostgreSQL refuses to run as root.
  const asOwner = isRoot ? 'setpriv --reuid 65534 --regid 65534 --clear-groups' : ''
  const prelude = `export PATH=/usr/lib/postgresql/${version}/bin:$PATH PGDATA=$PWD/pg PGHOST=/dev/shm PGUSER=bank PGDATABASE=postgres
    start() { ${asOwner} pg_ctl -sw -t 300 -l /dev/shm/log start || { cat /dev/shm/log >&2; exit 1; }; }`
  // Few buffers and frequent checkpoints keep the tables changing, and not only the write-ahead log.
  const settings = `listen_addresses = ''
    unix_socket_directories = '/dev/shm'
    shared_buffers = 2MB
    min_wal_size = 2MB
    max_wal_size = 4MB`
  const sums = ['accounts', 'tellers', 'branches'].map(
    (table) => `coalesce(sum(delta), 0) = (select sum(${table[0]}balance) from pgbench_${table})`,
  )
  return {
    load: `${prelude}
      mkdir pg; ${isRoot ? 'chown 65534:65534 pg' : ':'}
      ${asOwner} initdb -U bank --data-checksums --wal-segsize=1 --no-sync > /dev/null
      echo "${settings}" >> pg/postgresql.conf
      start; pgbench -iq 2> /dev/null; psql -qc 'create extension amcheck'
      echo up; exec pgbench -n -c 3 -T 100000`,
    // The lock file names a process of the first server, whose number another process may have here.
    check: `${prelude}
      rm pg/postmaster.pid; start
      pg_amcheck --heapallindexed --parent-check; echo ok
      psql -Atc 'select count(*) from pgbench_history having ${sums.join(' and ')}'
      ${asOwner} pg_ctl -sw stop; ${asOwner} pg_checksums > /dev/null`,
  }
}
