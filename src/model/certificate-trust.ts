// Tells the user how to trust the certificate authority of previews. The page and the CLI both show these steps.

/** The name of the authority's certificate, in PAWL_HOME and when the page saves it. */
export const PREVIEW_AUTHORITY_FILE = 'previews-ca.pem'

export interface TrustStep {
  client: string
  /** A command to run, or else what to do in the client's settings. */
  how: string
  isCommand: boolean
}

/** `file` is the certificate's path, already quoted for a shell. */
export function trustSteps(file: string): TrustStep[] {
  return [
    {
      client: 'Chrome on Linux',
      how: 'Open chrome://certificate-manager/localcerts/usercerts, and import the file under Trusted Certificates.',
      isCommand: false,
    },
    {
      client: 'Firefox',
      how: 'In Settings, open View Certificates. Import the file under Authorities, and trust it to identify websites.',
      isCommand: false,
    },
    {
      client: 'macOS',
      how: `security add-trusted-cert -p ssl -k ~/Library/Keychains/login.keychain-db ${file}`,
      isCommand: true,
    },
    { client: 'Windows', how: `certutil -user -addstore Root ${file}`, isCommand: true },
    { client: 'curl', how: `curl --cacert ${file} URL`, isCommand: true },
  ]
}
