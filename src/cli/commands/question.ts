import { createInterface } from 'node:readline'
import { isatty } from 'node:tty'
import { Argument, type Command } from 'commander'
import { PawlError, toPawlError } from '../../model/errors.ts'
import { cli, prose } from '../../model/hints.ts'
import { ANSWERS, type Answer } from '../../model/rules.ts'
import { type Common, pawl, scopedVerb, scopeOf, waitFor } from '../context.ts'
import { print, printJson, printList, say, warn } from '../output.ts'
import { Prompt, wording } from '../prompt.ts'
import { wholeNumber } from '../values.ts'

export function question(program: Command): void {
  const parent = program.command('question').description('see and answer what commands ask to reach')

  scopedVerb(parent, 'ls', 'list waiting questions, and missed ones')
    .alias('list')
    .action(async (options: Common) => {
      const questions = await waitFor(pawl().questions.list(scopeOf(options)))
      printList(options, 'questions', questions, ['ID', 'STATE', 'WORKSPACE', 'STEP', 'QUESTION'], (each) => [
        `${each.id}`,
        each.state,
        each.workspace,
        `${each.step}`,
        wording(each),
      ])
    })

  scopedVerb(parent, 'answer', 'answer one; for a missed one, that holds for next time')
    .argument('<id>', 'its number', wholeNumber('a number from `pawl question ls`', 0))
    .addArgument(new Argument('<answer>').choices(ANSWERS))
    .option('--directory', "with `always` or `never`: for the file's directory")
    .action(async (id: number, answer: Answer, options: Common & { directory?: boolean }) => {
      const done = await waitFor(pawl().questions.answer(id, answer, { directory: options.directory }))
      if (options.json) printJson(done)
      else say(`question ${id}: ${answer}`)
      warn(...done.notices)
    })

  scopedVerb(parent, 'watch', 'answer questions as they come; with --json, in lines of JSON').action(
    (options: Common) => (options.json ? watchAsProgram(options) : watchAsPerson(options)),
  )
}

async function watchAsPerson(options: Common): Promise<void> {
  if (!isatty(0))
    throw new PawlError('invalid', 'stdin is no terminal', {
      hint: prose`a program can answer with ${cli`question watch --json`}`,
    })
  const done = new AbortController()
  const prompt = new Prompt({
    take: () => undefined,
    show: (lines) => say('', ...lines),
    giveBack: () => say('settled; waiting for more'),
    interrupt: () => done.abort(),
  })
  process.stdin
    .setRawMode(true)
    .on('data', (bytes: Buffer) => prompt.press(bytes))
    .on('end', () => done.abort())
  let isReady = false
  try {
    for await (const waiting of pawl().questions.watch({ ...scopeOf(options), signal: done.signal })) {
      if (!isReady) say('waiting for questions; Ctrl-C ends this')
      isReady = true
      await prompt.update(waiting)
    }
  } finally {
    process.stdin.setRawMode(false)
  }
}

/** Prints questions as lines of JSON, and reads answers from stdin. Stops when stdin ends, as nobody can answer. */
async function watchAsProgram(options: Common): Promise<void> {
  const { questions } = pawl()
  const done = new AbortController()
  const answer = async (): Promise<void> => {
    for await (const line of createInterface({ input: process.stdin })) {
      if (line.trim() !== '') await answerLine(line).catch((error) => warn(toPawlError(error)))
    }
    done.abort()
  }
  const answerLine = async (line: string): Promise<void> => {
    const given = parseAnswer(line)
    warn(...(await questions.answer(given.id, given.answer, { directory: given.directory })).notices)
  }
  let printed: Set<number> | undefined
  for await (const waiting of questions.watch({ ...scopeOf(options), signal: done.signal })) {
    if (!printed) {
      print(JSON.stringify({ ready: true }))
      void answer()
    }
    for (const each of waiting) if (!printed?.has(each.id)) print(JSON.stringify(each))
    printed = new Set(waiting.map(({ id }) => id))
  }
}

function parseAnswer(line: string): { id: number; answer: Answer; directory?: boolean } {
  try {
    const given = JSON.parse(line)
    if (/^\d+$/.test(String(given.id)) && ANSWERS.includes(given.answer)) return given
  } catch {
    // Invalid JSON gets the same error, below, as any other line that is not an answer.
  }
  throw new PawlError('invalid', `${JSON.stringify(line.slice(0, 200))} is no answer`, {
    hint: 'send lines such as {"id": 3, "answer": "once"}',
  })
}
