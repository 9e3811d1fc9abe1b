import type { Tag } from '../../protocol/supervisor.ts'

type Service = Readonly<{ step: Tag; spec: string }>

/** The commands of `services:` that were started under one supervisor. */
export class StartedServices {
  readonly #started = new Map<string, Service>()
  #provisioned = false

  /** The services by name, whether or not they still run. */
  get started(): ReadonlyMap<string, Service> {
    return this.#started
  }

  /** `setup:` has run and `services:` have been started, where the policy has any. */
  get provisioned(): boolean {
    return this.#provisioned
  }

  noteStart(name: string, step: Tag, command: string[]): void {
    this.#started.set(name, { step, spec: serviceSpec(command) })
  }

  noteProvisioned(): void {
    this.#provisioned = true
  }

  /** Forgets services that were stopped, so that the next use of the workspace starts them again. */
  noteStop(names: string[]): void {
    for (const name of names) this.#started.delete(name)
    this.#provisioned = false
  }
}

/** Returns a string that is equal for two steps if they run a service with the same command. */
export function serviceSpec(command: string[]): string {
  return JSON.stringify(command)
}
