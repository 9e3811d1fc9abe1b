// Changes one rule in the text of a pawl.yaml, and keeps its comments.

import { isMap, isScalar, isSeq, YAMLMap, YAMLSeq } from 'yaml'
import { type RuleKind, VERDICTS } from '../model/rules.ts'
import { inStyleOf, plain } from '../model/text.ts'
import { isBlank, PolicyDocument, word } from './document.ts'
import { formatEndpoint, parseHost } from './hosts.ts'
import { type Places, parsePattern } from './pattern.ts'
import { POLICY_FILE } from './policy.ts'

export interface RuleEdit {
  kind: RuleKind
  subject: string
  /** The new rule, or undefined to remove the rule. */
  rule: string | undefined
}

export function withRule(text: string, { kind, subject, rule }: RuleEdit, places: Places): string {
  const yaml = new PolicyDocument(POLICY_FILE, text)
  const { document } = yaml
  if (!isMap(document.contents)) {
    const { commentBefore, comment } = document.contents ?? {}
    document.contents = Object.assign(document.createNode({ version: 1 }), { commentBefore, comment })
  }
  const top = document.contents as YAMLMap
  const keyIn = (map: YAMLMap, name: string): unknown =>
    map.items.find(({ key }) => plain(word(key) || String(key)) === plain(name))?.key ?? name
  const section = (name: string): YAMLMap => {
    const found = top.get(keyIn(top, name), true)
    if (isMap(found)) return found
    const made = Object.assign(new YAMLMap(), { commentBefore: found?.comment })
    if (rule) top.set(keyIn(top, name), made)
    return made
  }
  const set = (map: YAMLMap, key: unknown): unknown => {
    const value = map.get(key, true)
    if (!rule) return map.delete(key)
    return isScalar(value) ? Object.assign(value, { value: rule, source: rule }) : map.set(key, rule)
  }

  if (kind !== 'path' && kind !== 'host') set(top, keyIn(top, kind))
  if (kind === 'path') {
    const files = section('files')
    const { id } = parsePattern(subject, places)
    set(files, files.items.find(({ key }) => parsePattern(word(key), places).id === id)?.key ?? subject)
  }
  const network = kind === 'host' ? section('network') : undefined
  for (const verdict of VERDICTS) {
    const key = network && keyIn(network, verdict)
    const found = network?.get(key, true)
    if (!network || (!found && verdict !== rule)) continue
    const list = isSeq(found)
      ? found
      : Object.assign(new YAMLSeq(), { flow: true, items: found && !isBlank(found) ? [found] : [] })
    const isSubject = (item: unknown): boolean => formatEndpoint(parseHost(word(item)) ?? { host: '' }) === subject
    if (verdict !== rule) list.items = list.items.filter((item) => !isSubject(item))
    else if (!list.items.some(isSubject)) list.items.push(subject)
    network.set(key, list)
  }
  return inStyleOf(text, document.toString({ lineWidth: 0, flowCollectionPadding: false }))
}
