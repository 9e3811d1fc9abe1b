import { expect, test } from 'vitest'
import { addressText } from './hints.ts'

test.each([
  ['pawl rm job --force', 'pawl rm --no-project job --force'],
  ['pawl stop --force', 'pawl stop --no-project -w job --force'],
  ['pawl term close NAME', 'pawl term close --no-project -w job NAME'],
  ['pawl merge -w default job', 'pawl merge --no-project -w default job'],
  ['pawl run -- grep -w x', 'pawl run --no-project -w job -- grep -w x'],
  ['pawl run --new NAME', 'pawl run --no-project --new NAME'],
  ['pawl rule allow PATH', 'pawl rule allow --no-project PATH'],
  ['pawl report 0123', 'pawl report --no-project 0123'],
  ['pawl diff --project DIR -w other', 'pawl diff --project DIR -w other'],
  ['pawl ls --all', 'pawl ls --all'],
  ['pawl image rm NAME', 'pawl image rm NAME'],
  ['pawl task', 'pawl task'],
])('`%s` becomes `%s`, however often it is addressed', (plain, addressed) => {
  const subject = { project: null, workspace: 'job' }
  const once = addressText(`try \`${plain}\`, or pawl rm`, subject)
  expect([once, addressText(once, subject)]).toEqual(Array(2).fill(`try \`${addressed}\`, or pawl rm`))
})

test("a project's directory is quoted for the shell", () => {
  expect(addressText('`pawl ls`', { project: '/my app' })).toBe("`pawl ls --project '/my app'`")
})
