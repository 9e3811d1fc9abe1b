import { expect, test } from 'vitest'
import { PLACEHOLDER as P } from '../model/tokens.ts'
import { screenEnvironment, secretsAmong } from './environment.ts'

const RANDOM = 'dummy0123456789DUMMYabcdefghijklmnopqrst'

test.each([
  ...['GITHUB_TOKEN', 'AWS_SECRET_ACCESS_KEY', 'OPENAI_API_KEY', 'PGPASSWORD', 'MYSQL_PWD', 'SSHPASS', 'DB_PASS'].map(
    (name) => [name, 'x', P],
  ),
  ...['BW_SESSION', 'SONAR_TOKEN_PROJECT', 'OP_SESSION_my', 'STRIPE_KEY', 'GH_TOKEN_WORK', 'Jwt__SigningKey'].map(
    (name) => [name, RANDOM, P],
  ),
  ['AWS_SECRET_ACCESS_KEY', `/${RANDOM}/a`, P],
  ['ODD', `ghp_${RANDOM}`, P],
  ['DATABASE_URL', 'postgres://app:pw@db/x?sslmode=require', `postgres://app:${P}@db/x?sslmode=require`],
  ['JDBC_URL', 'jdbc:mysql://db/x?user=a&password=pw&ssl=true', `jdbc:mysql://db/x?user=a&password=${P}&ssl=true`],
  ['ConnectionStrings__Default', 'Server=db;Password=two words;User Id=sa', `Server=db;Password=${P};User Id=sa`],
  ['ODBC', 'Driver={SQL};Pwd={a;b};Uid=sa', `Driver={SQL};Pwd={${P}};Uid=sa`],
  ['STORAGE', `AccountName=a;AccountKey=${RANDOM}==`, `AccountName=a;AccountKey=${P}`],
  ['REDIS', 'cache:6380,password=pw,ssl=True', `cache:6380,password=${P},ssl=True`],
  ['PGCONN', 'host=db password=pw user=a', `host=db password=${P} user=a`],
  ['JAVA_OPTS', '-Ddb.password=pw -Xmx1g', `-Ddb.password=${P} -Xmx1g`],
  ['SENTRY_DSN', `https://${RANDOM}@sentry.example/1`, `https://${P}@sentry.example/1`],
  ['CHAT_WEBHOOK_URL', `https://chat.example/hooks/${RANDOM}`, `https://chat.example/${P}`],
  ['OTEL_EXPORTER_OTLP_HEADERS', `x-honeycomb-team=${RANDOM}`, `x-honeycomb-team=${P}`],
  ['APP_CONFIG', '{"user":"a","password":"pw"}', `{"user":"a","password":"${P}"}`],
  ['PIP_INDEX_URL', 'https://me:pw@mirror.example/simple', 'https://mirror.example/simple'],
  ['GOPROXY', 'https://me:pw@mirror.example,direct', 'https://mirror.example,direct'],
  ['npm_config_//r.example/:_authToken', 'x', ''],
  ['BUNDLE_GEMS__EXAMPLE__COM', 'me:pw', ''],
  ['GIT_CONFIG_PARAMETERS', `'http.extraheader'='Authorization: Basic ${RANDOM}'`, "'http.extraheader'=''"],
])('%s=%s stays set, without its secret', (name, value, screened) => {
  expect(screenEnvironment({ [name]: value }, [])).toEqual({ env: { [name]: screened }, dropped: [name] })
  expect(screenEnvironment({ [name]: value }, [name])).toEqual({ env: { [name]: value }, dropped: [] })
})

test('what is no secret passes as it is, whatever it is called', () => {
  const env = {
    SORT_KEY: 'name',
    S3_KEY: 'data/2024/file.csv',
    SSH_KEY: 'id_ed25519',
    PRIMARY_KEY: 'customer_account_identifier',
    CACHE_KEY: 'deps-v2-0123456789abcdef',
    SKIP_AUTH: '1',
    USE_TOKEN: 'true',
    MAX_TOKENS: '4096',
    TOKEN_URL: 'https://login.example/oauth2/token',
    GOOGLE_APPLICATION_CREDENTIALS: '/home/me/account.json',
    SECRET_NAME: 'prod/db',
    PWD: '/home/me/a b',
    SSH_ASKPASS: 'ksshaskpass',
    DESKTOP_SESSION: 'ubuntu',
    TOKENIZERS_PARALLELISM: 'false',
    GIT_AUTHOR_NAME: 'Me',
    GITHUB_SHA: '9ac67d3f47c03a7b3273eea6b3ffaeea2779ac67',
    LS_COLORS: 'di=01;34:*.key=00;90:*.token=01;31:*passwd=38;5;116:',
    MAKEFLAGS: ' -j4 --jobserver-auth=fifo:/tmp/GMfifo1234',
    REDIS_KEY_PREFIX: 'app:v1:dev',
    KMS_KEY_ID: 'alias/my-key-1',
    NEXT_PUBLIC_POSTHOG_KEY: `phc_${RANDOM}`,
    TLS_PRIVATE_KEY: '/home/josé/server.key',
    AUTH_REGION: 'us-east-1',
    SECRET_MANAGER_PROJECT: 'shop',
    DB_SECRET_ARN: 'arn:aws:secretsmanager:us-east-1:123456789012:secret:db-AbCdEf',
    PASSWORD_HASHER: 'argon2',
    JWT_EXPIRES_IN: '15minutes',
    'BASH_FUNC_login%%': '() { local token=$1; echo "$token"\n}',
  }
  expect(screenEnvironment(env, [])).toEqual({ env, dropped: [] })
  expect(secretsAmong(Object.entries(env))).toEqual([])
})

test("Git's values are judged by the settings that they are for", () => {
  const settings = [
    ['http.https://git.example/.extraheader', `AUTHORIZATION: basic ${RANDOM}`],
    ['sendemail.smtpPass', 'pw'],
    [`url.https://me:${RANDOM}@git.example/.insteadOf`, 'git@git.example:'],
    ['user.signingKey', '0123456789ABCDEF'],
  ]
  const given = settings.flatMap(([key, value], at) => [
    [`GIT_CONFIG_KEY_${at}`, key],
    [`GIT_CONFIG_VALUE_${at}`, value],
  ])
  expect(screenEnvironment(Object.fromEntries(given), []).env).toEqual({
    ...Object.fromEntries(given),
    GIT_CONFIG_VALUE_0: '',
    GIT_CONFIG_VALUE_1: '',
    GIT_CONFIG_KEY_2: 'url.https://git.example/.insteadOf',
  })
})
