import { expect, test } from 'vitest'
import { vmPlayground } from '../support/vm.ts'

test("a guest's checkpoint has one instant of an open file, and leaves out only a file that it cannot hold", async () => {
  const box = vmPlayground()
  const writer = `open F, '+>', 'data'; syswrite F, 'x' x (2 << 20); $| = 1;
    for ($n = 1; ; $n++) {
      for $at (0, (2 << 20) - 9) { sysseek F, $at, 0; syswrite F, sprintf('%09d', $n) }
      print "up\\n" if $n == 1; select undef, undef, undef, 0.002
    }`
  const running = box.start(box.bin, ['run', 'perl', '-e', writer])
  await running.until('up\n')
  const firsts = new Set()
  for (let round = 0; round < 3; round++) {
    box.ok('apply')
    const [first, last] = box.host('head -c9 data; echo; tail -c9 data').split('\n').map(Number)
    expect([0, 1], `${first} and ${last}`).toContain(first - last)
    firsts.add(first)
  }
  expect(firsts.size).toBe(3)
  box.ok('kill', '1')

  const nest = 'for (1..300) { mkdir "d"; chdir "d" }'
  box.inside(`echo x > work; truncate -s 2T vast; touch ${'n'.repeat(256)} || perl -e '${nest}'`)
  box.ok('pause')
  expect(box.json('status').unstored).toHaveLength(2)
  box.ok('discard', 'vast', 'd')
  expect(box.inside('cat work; test ! -e vast; test ! -e d')).toBe('x\n')
})
