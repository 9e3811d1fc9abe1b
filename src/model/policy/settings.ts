// The shape of pawl.yaml, which scripts/policy-type.js writes from schema/pawl.schema.json. Do not edit it.
// The SDK offers it as `policy`, and the compiler holds the parser in policy/ to its keys.

export type PolicySettings = {
  version?: 1 | undefined
  /** For new workspaces. */
  engine?: 'native' | 'vm' | undefined
  /** Where `pawl artifact put` keeps files: s3://BUCKET/PATH, or a directory outside the project. */
  artifacts?: string | undefined
  /** For new virtual machines: a name from `pawl image ls`, or Debian with further packages. */
  image?:
    | string
    | {
        packages?: readonly string[] | undefined
      }
    | undefined
  /** `writes` is faster, records no reads, and cannot ask about them. */
  record?: 'all' | 'writes' | undefined
  /** Directories that are left out of the snapshot. */
  skip?: readonly string[] | string | undefined
  /** Further paths outside the project whose changes are never pending. Each starts with `~/` or `/`. */
  scratch?: readonly string[] | string | undefined
  /** How long unnamed checkpoints last. */
  keep?:
    | {
        days?: number | undefined
        size?: string | number | undefined
      }
    | undefined
  /** From a path or glob to its rule. The most specific wins. */
  files?: Record<string, 'allow' | 'read-only' | 'ask' | 'ask-write' | 'deny' | 'hide' | 'share'> | undefined
  network?: NetworkSettings | undefined
  /** Signing with the SSH agent of the host. */
  sshAgent?: 'allow' | 'ask' | 'deny' | undefined
  /** Signing with the GPG agent of the host. */
  gpgAgent?: 'allow' | 'ask' | 'deny' | undefined
  /** Pushing and publishing with a login from the Git config or .npmrc of the project. */
  push?: 'allow' | 'ask' | 'deny' | undefined
  questions?:
    | {
        timeoutSeconds?: number | undefined
        /** Runs on the host for each question, with its text as a last argument. */
        notify?: string | undefined
      }
    | undefined
  env?:
    | {
        /** Variables that commands get although they look like secrets. */
        pass?: readonly string[] | string | undefined
      }
    | undefined
  /** From the name of a variable to the secret that its placeholder stands for. A list names stored secrets. */
  secrets?: Record<string, SecretSettings> | readonly string[] | undefined
  /** Commands that prepare a workspace. Their result is reused while they, and the files that they read, are unchanged. */
  setup?: readonly (string | readonly string[])[] | string | undefined
  /** From a name to a command that runs whenever the workspace does. */
  services?: Record<string, ServiceSettings | string | readonly string[]> | undefined
  /** Commands by name. Each stays fresh until a file that it read changes. */
  checks?: Record<string, string | readonly string[]> | undefined
  /** Agents for `pawl run --agent NAME`. One with rules of its own runs in a fork. */
  agents?: Record<string, AgentSettings | null> | undefined
  /** How long an idle workspace stays awake. Null: for ever. */
  idleTimeoutSeconds?: number | null | undefined
  /** Enforced where the host delegates control groups. */
  resources?:
    | {
        cpus?: number | undefined
        memory?: string | number | undefined
      }
    | undefined
}

export type AgentSettings = {
  /** By default its name. */
  run?: string | readonly string[] | undefined
  /** The only MCP servers that it may use, each a URL or a command. */
  mcp?: Record<string, string | readonly string[]> | null | undefined
  files?: PolicySettings['files'] | undefined
  network?: PolicySettings['network'] | undefined
  env?: PolicySettings['env'] | undefined
}

export type ServiceSettings = {
  run: string | readonly string[]
  /** Commands wait until it listens here. It gets the number as PORT. */
  port?: number | undefined
}

export type SecretSettings = {
  /** The name of a secret from `pawl secret set`. */
  stored?: string | undefined
  /** The caller's variable that holds the value. */
  env?: string | undefined
  /** Runs on the host before each step, and prints the value. */
  command?: string | undefined
  /** Runs on the host after the step, with the value in the variable. */
  revoke?: string | undefined
  /** The only hosts that get the value. */
  hosts?: readonly string[] | string | undefined
}

export type NetworkSettings = {
  /** `web` allows public addresses on ports 80 and 443, and asks about the rest. */
  default?: 'web' | 'allow' | 'ask' | 'deny' | undefined
  /** NAME, *.NAME or an address, with or without :PORT. */
  allow?: readonly string[] | string | undefined
  /** NAME, *.NAME or an address, with or without :PORT. */
  ask?: readonly string[] | string | undefined
  /** NAME, *.NAME or an address, with or without :PORT. */
  deny?: readonly string[] | string | undefined
}
