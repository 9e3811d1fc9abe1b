// The shape of pawl.yaml. The compiler holds the parser in policy/ to these keys, and the SDK offers them as `policy`.
import type { PathRule, Verdict } from '../rules.ts'

/** A single value counts as a list of one. */
type List<T> = T | readonly T[]
/** A shell line, or a program and its arguments. */
type Command = string | readonly string[]
/** A number of bytes, or a size such as `2GiB`. */
type Size = number | string
type Optional<T> = { [Key in keyof T]?: T[Key] | undefined }

export type NetworkSettings = Optional<{
  /** The rule for hosts that no list names. `web` allows only the public web. */
  default: Verdict | 'web'
  /** Hosts, each written as `NAME`, `*.NAME` or `NAME:PORT`. */
  allow: List<string>
  ask: List<string>
  deny: List<string>
}>

/** The settings that an agent can also have for itself. */
export type RuleSettings = Optional<{
  /** The rule for each path or pattern. */
  files: Record<string, PathRule>
  network: NetworkSettings
  /** `pass` names the variables that a command gets although they look like secrets. */
  env: Optional<{ pass: List<string> }>
}>

export type SecretSettings = Optional<{
  /** The name of one of the tenant's stored secrets. It goes with no other setting. */
  stored: string
  /** The caller's variable that holds the value. */
  env: string
  /** A shell line that prints the value. */
  command: string
  /** A shell line that revokes the value when the step has ended. */
  revoke: string
  /** The hosts that may get the value. */
  hosts: List<string>
}>

export interface ServiceSettings {
  run: Command
  /** The service gets this as `$PORT`, and pawl waits until it listens there. */
  port?: number | undefined
}

export type AgentSettings = RuleSettings &
  Optional<{
    /** By default the agent's name. */
    run: Command
    /** The only MCP servers that the agent may use, each a URL or a command. */
    mcp: Record<string, Command> | null
  }>

/** The settings for what a workspace runs on, and what it starts. */
export type WorkspaceSettings = Optional<{
  engine: 'native' | 'vm'
  /** A virtual machine's image: either its name, or the packages to add to Debian. */
  image: string | { packages: List<string> }
  /** Commands that prepare a workspace, in order. */
  setup: string | readonly Command[]
  /** Commands that run for as long as the workspace does, by name. */
  services: Record<string, Command | ServiceSettings>
  /** How long a workspace may be idle before it pauses. Null means never. */
  idleTimeoutSeconds: number | null
  resources: Optional<{ cpus: number; memory: Size }>
}>

/** Settings in the shape of pawl.yaml. */
export type PolicySettings = RuleSettings &
  WorkspaceSettings &
  Optional<{
    version: 1
    /** Whether steps record every file access, or only writes. */
    record: 'all' | 'writes'
    /** Directories of the project that are left out of the snapshot. */
    skip: List<string>
    /** Patterns for further paths outside the project that are scratch. */
    scratch: List<string>
    /** How long unnamed checkpoints are kept, and how much they may hold. */
    keep: Optional<{ days: number; size: Size }>
    sshAgent: Verdict
    gpgAgent: Verdict
    /** The rule for pushing and publishing with a login from the project's Git config or `.npmrc`. */
    push: Verdict
    /** How long a question waits for its answer, and a shell line that announces it. */
    questions: Optional<{ timeoutSeconds: number; notify: string }>
    /** Secrets, by the variable in which commands get their placeholder. A list names stored secrets. */
    secrets: Record<string, SecretSettings> | readonly string[]
    /** Where artifacts are kept: a directory, or an `s3://` URL. */
    artifacts: string
    checks: Record<string, Command>
    agents: Record<string, AgentSettings>
  }>
