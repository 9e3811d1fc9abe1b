// Opens an xterm.js terminal in the page. Links that a program prints on it cannot be followed.
import { Terminal } from '@xterm/xterm'
import { followFocus, isLeaveKey } from './keyboard.ts'

export function openScreen(host: HTMLElement, size: { rows: number; columns: number }, takesKeys: boolean): Terminal {
  const terminal = new Terminal({
    rows: size.rows,
    cols: size.columns,
    disableStdin: !takesKeys,
    cursorInactiveStyle: 'outline',
    logLevel: 'off',
    fontSize: 13,
    lineHeight: 1.2,
    fontFamily: getComputedStyle(host).getPropertyValue('--mono'),
    theme: { background: '#14161c', foreground: '#dfe2ea', cursor: '#a5adff' },
    linkHandler: { activate: () => undefined },
    minimumContrastRatio: 4.5,
  })
  terminal.open(host)
  terminal.attachCustomKeyEventHandler((event) => {
    const isLeaving = isLeaveKey(event)
    if (isLeaving) {
      terminal.blur()
      followFocus()
    }
    return takesKeys && !isLeaving
  })
  return terminal
}
