// `--require` speaks of the files that an apply or a commit delivers.
import { expect, test } from 'vitest'
import { Playground, REPOSITORY } from '../support/playground.ts'
import { serve } from '../support/servers.ts'

const check = (box, name, script) => box.ok('check', name, '--', 'sh', '-ec', script)

test('a part of the changes passes only if the host then has what the check read', () => {
  const box = new Playground(`${REPOSITORY}; echo SECRET=1 > .env`)
  box.inside('echo same | tee lib/alpha > lib/beta; git commit -qam same')
  check(box, 'same', 'cmp lib/alpha lib/beta; ls -a; git status; git log; cat .env || :')
  expect(box.fails(1, 'apply', '--require', 'same', 'lib/alpha')).toMatch(/passed with changes to .*lib\/beta/)
  expect(box.host('cat lib/alpha')).toBe('alpha\n')
  box.ok('apply', '--require', 'same')

  box.inside('echo checked > lib/alpha')
  check(box, 'both', 'cat lib/alpha lib/beta')
  box.inside('echo later > lib/beta')
  expect(box.fails(1, 'apply', '--require', 'both')).toContain('is stale: lib/beta changed')
  box.ok('apply', '--require', 'both', 'lib/alpha')
  expect(box.host('cat lib/*')).toBe('checked\nsame\n')
})

test('a host that has moved refuses a fork whose check read what moved, even with nothing to apply', () => {
  const box = new Playground()
  check(box, 'lines', 'test $(wc -l < numbers) -le 31')
  for (const name of ['idle', 'busy']) box.ok('fork', name)
  box.inside('echo last >> numbers; pawl check lines', '-w', 'busy')
  box.host('echo unrelated > lib/alpha')
  box.ok('apply', '-w', 'busy', '--require', 'lines', '--dry-run')
  box.host("sed -i '1i first' numbers")
  for (const name of ['idle', 'busy'])
    expect(box.fails(1, 'apply', '-w', name, '--require', 'lines')).toMatch(
      /numbers changed on the host[\s\S]*pawl sync/,
    )
})

test('what is held back or stays outside the project refuses a check that read it, and a cache does not', () => {
  const box = new Playground()
  box.inside(
    `mkdir -p ~/tools ~/.cache; echo 1 | tee ~/tools/lib ~/.cache/entry lib/alpha; echo 'record: all' > pawl.yaml`,
  )
  for (const [name, path] of Object.entries({ held: 'pawl.yaml', outside: '~/tools/lib', cached: '~/.cache/entry' }))
    check(box, name, `cat ${path}`)
  expect(box.fails(1, 'apply', '--require', 'held')).toContain('pawl.yaml, which this apply leaves out')
  expect(box.fails(1, 'apply', '--require', 'outside')).toContain('tools/lib, which this apply leaves out')
  box.ok('apply', '--require', 'cached', '--dry-run')
  box.ok('apply', '--require', 'outside', 'lib', `${box.home}/tools`)
})

test("a commit that would lack the user's uncommitted file is refused if the check read that", () => {
  const box = new Playground(`${REPOSITORY}; echo mine > lib/local`)
  box.inside('echo new > lib/alpha')
  check(box, 'all', 'cat lib/*')
  expect(box.fails(1, 'commit', '--require', 'all')).toContain('read lib/local, which the commit would lack')
  expect(box.host('git branch --list "pawl/*"')).toBe('')
})

test('an external check runs again first, and the trailer and the report call it external', async () => {
  const box = new Playground(`${REPOSITORY}; echo up > ../state`)
  const port = await serve(
    box,
    `server = http.createServer((_, reply) => reply.end(fs.readFileSync('${box.home}/state')))`,
  )
  box.ok('rule', 'allow', '--host', `localhost:${port}`)
  box.inside('echo new > lib/alpha')
  check(box, 'api', `curl -s localhost:${port} | grep up`)
  expect(box.pawl('commit', '--require', 'api').stderr).toContain('api is external, so it ran again')
  expect(box.host('git log -1 pawl/default')).toContain('Pawl-Check: api fresh, external\n')
  expect(box.ok('report')).toMatch(/1 external check[\s\S]*It is external/)
  box.host('echo down > ../state')
  expect(box.fails(1, 'apply', '--require', 'api')).toContain('exit 1')
  expect(box.host('cat lib/alpha')).toBe('alpha\n')
})

test("a plan that waits for review, Python's cache and an editor's swap file do not hold a part back", () => {
  const box = new Playground(`${REPOSITORY}; mkdir .agent; echo 'x = 1' > m.py`)
  box.inside(`echo 'x = 2' > m.py; python3 -c 'import m'; echo Plan > .agent/plan.md`, '--unattended')
  check(box, 'walks', `python3 -c 'import m'; find . -size +0 > /dev/null`)
  box.host('touch .m.py.swp; git branch other')
  box.ok('commit', '--require', 'walks')
  box.ok('apply', '--require', 'walks', 'm.py')
})
