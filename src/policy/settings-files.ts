// A user's settings files, without the credentials that they hold.

const CREDENTIAL_LINE =
  /^(?![ \t]*[#;]).*(_auth(Token)?|_password|npmAuth(Token|Ident)|\b(password|(oauth-?)?token|smtppass))"?[ \t]*[=: ](?![ \t"']*\$).*\n?|^.*extraheader.*authorization:.*\n?/gim

export function withoutPasswords(text: string): string {
  return text.replace(/\b(https?:\/\/)[^\s/@]+@/gi, '$1').replace(/\b([a-z][\w+]*:\/\/[^\s/@:]*):[^\s/@]+@/gi, '$1@')
}

export function withoutCredentials(settings: string): string {
  return withoutPasswords(settings.replace(CREDENTIAL_LINE, ''))
}
