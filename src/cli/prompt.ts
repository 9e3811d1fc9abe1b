// Shows waiting questions to a person, one at a time, and takes a single key as the answer.

import { toPawlError } from '../model/errors.ts'
import type { Answer } from '../model/rules.ts'
import { isSigner, SIGNERS } from '../model/rules.ts'
import { printable } from '../model/text.ts'
import { abridge, count } from '../model/units.ts'
import type { Question } from '../protocol/api.ts'
import { pawl } from './context.ts'
import { colorsFor } from './output.ts'
import { terminalSize } from './run/stdio.ts'
import { tilde } from './summary.ts'

/** A key that comes sooner than this after the question, or after another key, is ignored as type-ahead. */
const TYPE_AHEAD_MS = 400
const OTHER_LINES = 10
const MOST_PATHS = 12
const CONTROL_C = '\x03'

export interface Screen {
  /** Takes the terminal over, for as long as questions wait. */
  take(): Promise<void> | void
  show(lines: string[]): void
  giveBack(): void
  interrupt(): void
}

export function wording({ op, path, paths = path ? [path] : [], host, name, exe, step }: Question): string {
  const program = printable(exe.split('/').at(-1) ?? '')
  if (op === 'sign' && isSigner(host)) return `${program} wants to sign with your ${SIGNERS[host].title}`
  if (op === 'push') return `step ${step} wants to push to ${printable(host ?? '')} with the project's login`
  if (host)
    return `${program} wants to connect to ${host}${name ? `, which is what ${printable(name)} resolves to` : ''}`
  const verb = op === 'attr' ? 'change' : op
  return `${program} wants to ${verb} ${op === 'rename' && paths.length === 2 ? paths.map(tilde).join(' → ') : abridge(paths.map(tilde), 3)}`
}

export class Prompt {
  private readonly screen: Screen
  private waiting: Question[] = []
  private shown: Question | undefined
  private isOpen = false
  private deafUntil = 0
  private queue = Promise.resolve()

  constructor(screen: Screen) {
    this.screen = screen
  }

  /** Whether a question is open, so that keys go to the prompt and not to the command. */
  get isAsking(): boolean {
    return this.isOpen
  }

  update(waiting: Question[]): Promise<void> {
    this.waiting = waiting
    this.queue = this.queue.then(async () => {
      const [next] = this.waiting
      if (next?.id === this.shown?.id) return
      const wasOpen = this.isOpen
      this.isOpen = next !== undefined
      this.shown = next
      this.deafUntil = Number.POSITIVE_INFINITY
      if (!next) return this.screen.giveBack()
      if (!wasOpen) await this.screen.take()
      this.screen.show(lines(next, this.waiting.length - 1))
      this.deafUntil = performance.now() + TYPE_AHEAD_MS
    })
    return this.queue
  }

  press(bytes: Buffer): void {
    const [key, question, now] = [
      bytes
        .toString()
        .replace(/[\r\n]+$/, '')
        .toLowerCase(),
      this.shown,
      performance.now(),
    ]
    if (key === CONTROL_C) this.screen.interrupt()
    const isDeaf = now < this.deafUntil
    const answers: Record<string, Answer | undefined> = {
      o: 'once',
      a: 'always',
      f: question?.directory ? 'always' : undefined,
      d: 'deny',
      n: 'never',
      [CONTROL_C]: 'deny',
    }
    const answer = Object.hasOwn(answers, key) ? answers[key] : undefined
    // Ignore type-ahead, because someone who is still typing would soon hit an answer key. Ctrl-C denies, which is safe
    // at any time.
    if (!question || !answer || (isDeaf && key !== CONTROL_C)) {
      if (!answer) this.deafUntil = Math.max(this.deafUntil, now + TYPE_AHEAD_MS)
      return
    }
    this.deafUntil = Number.POSITIVE_INFINITY
    pawl()
      .questions.answer(question.id, answer, { directory: key === 'f' || undefined })
      .catch((error) => {
        if (this.shown !== question) return
        this.screen.show([...lines(question, 0), printable(toPawlError(error).message)])
        this.deafUntil = 0
      })
  }
}

function lines(question: Question, more: number): string[] {
  const colors = colorsFor(2)
  const { step, workspace, directory, path = '', paths = [path] } = question
  const key = (letter: string, meaning: string): string => `  ${colors.bold(`[${letter}]`)} ${meaning}`
  if (step === 0) {
    return [
      `${colors.yellow('pawl:')} may commands in this project read ${paths.map(tilde).join(', ')}? A dev server may need to; an agent could leak what it reads.`,
      ...[key('a', 'always'), key('o', 'ask me each time'), key('n', 'never')],
    ]
  }
  const room = Math.max(0, Math.min(MOST_PATHS, terminalSize().rows - OTHER_LINES))
  const listed = paths.length > 3 ? paths.slice(0, room).map((each) => `    ${tilde(each)}`) : []
  return [
    `${colors.yellow('pawl:')} ${wording(question)}`,
    ...listed,
    colors.dim(
      `  step ${step} of ${workspace}${paths.length > Math.max(3, room) ? `; \`pawl question ls --json\` has all ${paths.length}` : ''}${more > 0 ? `; ${count(more, 'more question')}` : ''}`,
    ),
    ...[
      key('o', 'once'),
      key('a', 'always'),
      ...(directory ? [key('f', `always, for the folder ${tilde(directory)}`)] : []),
      key('d', 'deny'),
      key('n', 'never'),
    ],
  ]
}
