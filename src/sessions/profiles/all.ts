import type { KnownAgent } from '../../model/agents.ts'
import { claude } from './claude.ts'
import { codex } from './codex.ts'
import { gemini } from './gemini.ts'
import { opencode } from './opencode.ts'
import type { Profile } from './profile.ts'

export const PROFILES: Record<KnownAgent, Profile> = { claude, codex, gemini, opencode }
