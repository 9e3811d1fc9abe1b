/** The protocol to which a request for a workspace's SSH endpoint upgrades. The connection then carries plain SSH. */
export const SSH_PROTOCOL = 'ssh'

/** The trigger of the steps that are taken over SSH. */
export const SSH_TRIGGER = 'ssh'

/**
 * The relay to a workspace's Unix sockets prints a line with its port and its password. A connection to that port sends
 * the password and a socket's path, padded with zeros to `requestBytes`. The relay answers `connected`, or closes.
 */
export const RELAY = { passwordLength: 32, requestBytes: 32 + 108, connected: '+' }
