import { expect } from 'vitest'

/** `pawl question watch --json`, as a program that answers would use it. */
export async function watchQuestions(box, ...flags) {
  const { child, ended } = box.start(box.bin, ['question', 'watch', '--json', ...flags])
  let text = ''
  child.stdout.on('data', (data) => {
    text += data
  })
  const printed = () =>
    text
      .split('\n')
      .slice(0, -1)
      .map((line) => JSON.parse(line))
  await expect.poll(printed).toContainEqual({ ready: true })
  let taken = 1
  const next = async () => {
    await expect.poll(() => printed().length).toBeGreaterThan(taken)
    return printed()[taken++]
  }
  const reply = (id, answer, more) => child.stdin.write(`${JSON.stringify({ id, answer, ...more })}\n`)
  return {
    child,
    ended,
    next,
    reply,
    count: () => printed().length - 1,
    /** Runs a script, gives its questions these answers in turn, and returns its result with the questions. */
    async answering(script, ...answers) {
      const step = box.start(box.bin, ['run', '--', 'sh', '-ec', script])
      const asked = []
      for (const answer of answers) {
        asked.push(await next())
        reply(asked.at(-1).id, ...[answer].flat())
      }
      return { ...(await step.ended), asked }
    },
  }
}
