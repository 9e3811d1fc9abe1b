// The conformance suite that every control plane must pass.
import { setImmediate } from 'node:timers/promises'
import { expect, test } from 'vitest'

const CALLERS = 24
const race = (call) => Promise.all(Array.from({ length: CALLERS }, (_, at) => call(at)))
const PLACE = { tenant: 'local', project: 'p', host: 'h' }
const named = (name, more = {}) => ({ name, globalId: `uuid-${name}`, ...more })
const effect = (attempt, key = 'k') => ({ key, attempt, startedAt: '', workspaceId: 1, family: 1 })
const attemptOf = (attempt) => ({ root: '/p', key: 'k', attempt })
const claim = (owner) => ({ owner, holder: owner, workspace: 1 })
const token = (parent) => ({
  name: 't',
  tenant: 'local',
  role: 'agent',
  workspaces: null,
  expiresAt: null,
  createdAt: '',
  parent,
})

/** Delays each call and each answer by a number of turns of the event loop that follows from `seed`. */
export function delayed(control, seed) {
  let state = seed
  const pause = async () => {
    state = (state * 48_271) % 2_147_483_647
    for (let turns = state % 16; turns > 0; turns--) await setImmediate()
  }
  const slow = (part) =>
    new Proxy(part, {
      get:
        (_, name) =>
        async (...values) => {
          await pause()
          return part[name](...values).finally(pause)
        },
    })
  return Object.fromEntries(Object.entries(control).map(([name, part]) => [name, slow(part)]))
}

/** Declares the tests. `open` returns an empty control plane. */
export function conformance(open) {
  test("racing secrets stay within their tenant's limit, at which one can still be replaced", async () => {
    const { secrets } = await open()
    const secret = (name, encrypted = 'old') => ({ name, hosts: ['example.com'], updatedAt: '', encrypted })
    const won = await race((at) => secrets.put('a', secret(`s${at}`), 1))
    expect(won.filter(Boolean)).toHaveLength(1)
    const name = `s${won.indexOf(true)}`
    expect(await secrets.put('a', secret(name, 'new'), 1)).toBe(true)
    expect([await secrets.remove('b', name), await secrets.list('b')]).toEqual([undefined, []])
    expect([await secrets.remove('a', name), await secrets.get('a', name)]).toEqual([secret(name, 'new'), undefined])
  })

  test('racing first uses of a key give one token, which stays ended once it is revoked', async () => {
    const { tokens } = await open()
    const [id, ...others] = new Set(await race(() => tokens.addOnce('key', token(null))))
    expect([others, await tokens.list()]).toEqual([[], [{ id, ...token(null) }]])
    expect(await tokens.revoke(id)).toHaveLength(1)
    expect([await tokens.addOnce('key', token(null)), await tokens.chain({ id }), await tokens.list()]).toEqual([
      id,
      [],
      [],
    ])
  })

  test('a tenant trusts one of the SSH keys that are seen first, and keeps each Git server that it is allowed', async () => {
    const { tenants } = await open()
    await tenants.add({ name: 'acme', createdAt: '' })
    const trust = (tenant, server, key, replaces = false) =>
      tenants.trustHostKey(tenant, server, key, { replaces, most: 1 })
    const outcomes = await race((at) => trust('acme', 'a:22', `key-${at}`))
    expect(outcomes.filter((each) => each !== 'differs')).toEqual(['added'])
    expect(await trust('acme', 'a:22', `key-${outcomes.indexOf('added')}`)).toBe('known')
    expect(await trust('acme', 'b:22', 'key')).toBe('full')
    expect(await trust('acme', 'a:22', 'new', true)).toBe('added')
    expect(await trust('local', 'a:22', 'other')).toBe('added')
    await race((at) => tenants.allowGitHosts('acme', [`host-${at}`], true))
    expect(await tenants.allowGitHosts('acme', ['host-0'], false)).toHaveLength(CALLERS - 1)
  })

  test('an audit entry is stored once however often it changes, and a reader who follows the log misses none', async () => {
    const { audit } = await open()
    const seen = []
    const follow = async () => seen.push(...(await audit.list({ after: seen.at(-1)?.id ?? 0, limit: 100 })))
    const writers = race(async (at) => {
      const entry = { at: new Date().toISOString(), tenant: at % 2 ? 'acme' : null, action: `${at}`, outcome: null }
      await audit.write([entry], false)
      await audit.write([Object.assign(entry, { outcome: 'ok' })], at % 8 === 0)
    })
    for (let round = 0; round < 5; round++) await follow()
    await writers
    await follow()
    const all = await audit.list({ limit: 100 })
    expect(all.map(({ outcome }) => outcome)).toEqual(Array(CALLERS).fill('ok'))
    expect(seen.map(({ id }) => id)).toEqual(all.map(({ id }) => id))
    expect(await audit.list({ tenant: 'acme', limit: 2 })).toEqual(all.filter(({ tenant }) => tenant).slice(-2))
  })

  test('one caller gets a task, and one takes over its claim', async () => {
    const { claims } = await open()
    for (const round of ['a', 'b']) {
      const seen = (await claims.list(1)).get('t')
      const won = await race((at) => claims.swap(1, 't', seen, claim(round + at)))
      expect(won.filter(Boolean)).toHaveLength(1)
      expect(await claims.list(1)).toEqual(new Map([['t', claim(round + won.indexOf(true))]]))
    }
  })

  test('an effect is granted once, again only after a failure, and never after a success', async () => {
    const { ledger } = await open()
    const granted = async (round) =>
      (
        await race(async (at) => (await ledger.start('/p', effect(round + at))).attempt === round + at && round + at)
      ).filter(Boolean)
    const first = await granted('a')
    expect([first.length, await granted('b')]).toEqual([1, []])
    await ledger.report(attemptOf(first[0]), 'failed')
    const second = await granted('c')
    expect(second).toHaveLength(1)
    await race((at) =>
      ledger.report(attemptOf(second[at % 2] ?? first[0]), at === 8 ? 'done' : 'failed', { value: at }),
    )
    expect(await granted('d')).toEqual([])
    expect(await ledger.find('/p', 'k')).toMatchObject({ status: 'done', result: { value: 8 } })
  })

  test('an attempt is either withdrawn or tied to one command', async () => {
    const { ledger } = await open()
    await ledger.start('/p', effect('a'))
    const bound = await race((step) =>
      step % 4 === 3 ? ledger.withdraw(attemptOf('a')) : ledger.bind(attemptOf('a'), { step }),
    )
    const { status, step } = await ledger.find('/p', 'k')
    expect(bound.flatMap((isBound, at) => (isBound ? at : []))).toEqual(status === 'failed' ? [] : [step])
  })

  test('one verdict settles an effect', async () => {
    const { ledger } = await open()
    await ledger.start('/p', effect('a'))
    const won = await race((at) => ledger.settle(attemptOf('a'), 'unsettled', at % 2 ? 'done' : 'failed', `${at}`))
    expect(won.filter(Boolean)).toHaveLength(1)
    expect((await ledger.find('/p', 'k')).settledBy).toBe(`${won.indexOf(true)}`)
  })

  test('neither an import nor a move frees an effect', async () => {
    const { ledger } = await open()
    const entries = (statuses) =>
      Object.entries(statuses).map(([key, status]) => ({ ...effect('a', key), status, result: {} }))
    const added = await race(() => ledger.import('/p', entries({ a: 'done', b: 'failed', c: 'unsettled' })))
    expect(added.flat()).toEqual(['a', 'c'])
    await ledger.import('/q', entries({ a: 'failed', b: 'unsettled', c: 'done' }))
    await race((at) => (at % 2 ? ledger.move('/p', '/q') : ledger.copy('/p', '/q')))
    const kept = (await ledger.list('/q')).map(({ key, status }) => `${key} ${status}`).sort()
    expect([kept, await ledger.list('/p')]).toEqual([['a done', 'b unsettled', 'c done'], []])
  })

  test('a name is given once, a batch is whole, and the limit holds', async () => {
    const { workspaces } = await open()
    const made = (answers) => answers.flatMap(({ created = [] }) => created)
    const same = await race((at) => workspaces.create(PLACE, [named(`own${at}`), named('same')], 9))
    expect(made(same)).toHaveLength(2)
    expect(same.filter(({ taken }) => taken === 'same')).toHaveLength(CALLERS - 1)
    const pairs = await race((at) => workspaces.create(PLACE, [named(`a${at}`), named(`b${at}`)], 9))
    expect(new Set(made([...same, ...pairs]).map(({ id }) => id)).size).toBe(8)
  })

  test("a tenant's limit on workspaces holds over its projects, and leaves out removed ones and others'", async () => {
    const { workspaces, tenants } = await open()
    for (const name of ['acme', 'zeta']) await tenants.add({ name, createdAt: '' })
    const add = (tenant, at) =>
      workspaces.create({ ...PLACE, tenant, project: tenant + at }, [named('a'), named('b')], 9, 5)
    const made = (await race((at) => add('acme', at))).flatMap(({ created = [] }) => created)
    expect(made).toHaveLength(4)
    expect(await add('acme', 'x')).toEqual({ isFull: 'tenant' })
    expect((await add('zeta', 'x')).created).toHaveLength(2)
    await workspaces.release(made[0].id, true)
    expect((await add('acme', 'x')).created).toHaveLength(2)
  })

  test('changes of different limits at once all hold', async () => {
    const { tenants } = await open()
    await tenants.add({ name: 'acme', createdAt: '', limits: { disk: 1, cpus: 1 } })
    const changes = [{ awake: 1 }, { cpus: null }, { disk: 'default' }]
    await Promise.all(changes.flatMap((each) => [tenants.changeLimits('acme', each), tenants.changeDefaults(each)]))
    for (const limits of [(await tenants.get('acme')).limits, await tenants.defaults()])
      expect(limits).toEqual({ awake: 1, cpus: null })
    expect(await tenants.changeLimits('nobody', {})).toBe(false)
  })

  test('a batch of usage counts once, in its hour, and disk space counts on through hours with no batch', async () => {
    const { usage } = await open()
    const hour = 3_600_000
    const entries = [
      { tenant: 'acme', at: 1.5 * hour, cpuSeconds: 2, diskBytes: 10 },
      { tenant: 'acme', at: 4.25 * hour, cpuSeconds: 3, diskBytes: 2 },
      { tenant: 'zeta', at: hour, cpuSeconds: 100 },
    ]
    await race(() => usage.record('h', { seq: 1, entries, marks: [] }))
    expect(await usage.last('h')).toEqual({ seq: 1, marks: [] })
    const between = async (since, until) => {
      const [total] = await usage.totals({ tenant: 'acme', since: since * hour, until: until * hour })
      return [total.cpuSeconds, total.diskByteSeconds / 3600]
    }
    expect([await between(0, 2), await between(2, 4), await between(4, 4.5), await between(0, 6)]).toEqual([
      [2, 5],
      [0, 20],
      [3, 3],
      [5, 31],
    ])
  })

  test("a family's claims and ledger last while one of it can come back, and a crash loses no name", async () => {
    const { workspaces, claims, ledger } = await open()
    const [first] = (await workspaces.create(PLACE, [named('a')], 9)).created
    const { family } = first
    const [fork] = (await workspaces.create(PLACE, [named('b', { family })], 9)).created
    await claims.swap(family, 't', undefined, claim('x'))
    await ledger.start(`${family}`, effect('a'))
    const left = async () => [(await claims.list(family)).size, (await ledger.list(`${family}`)).length]
    await Promise.all([workspaces.release(first.id, false), workspaces.release(fork.id, true)])
    await workspaces.reconcile('another host', [])
    expect(await left()).toEqual([1, 1])
    const [again] = (await workspaces.create(PLACE, [named('b')], 1)).created
    expect(again.id).toBeGreaterThan(fork.id)
    await workspaces.reconcile('h', [])
    expect(await left()).toEqual([0, 0])
    expect((await workspaces.create(PLACE, [named('b')], 1)).created).toHaveLength(1)
  })

  test('a revocation takes every descendant, even one that is made meanwhile', async () => {
    const { tokens } = await open()
    const [top, other] = [await tokens.add('top', token(null)), await tokens.add('other', token(null))]
    const child = await tokens.add('child', token(top.id))
    for (const among of [{ tenant: 'local', below: other.id }, { tenant: 'acme' }])
      expect(await tokens.revoke(child.id, among)).toEqual([])
    const answers = await race((at) => (at % 8 === 7 ? tokens.revoke(top.id) : tokens.add(`${at}`, token(child.id))))
    const ids = (list) => list.map(({ id }) => id).sort()
    const made = answers.filter((answer) => answer?.id)
    expect(ids(answers.filter(Array.isArray).flat())).toEqual(ids([top, child, ...made]))
    expect([await tokens.list(), await tokens.chain({ hash: 'child' })]).toEqual([[other], []])
  })
}
