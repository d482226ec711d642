// What a client does with supabase-js, in Node or in a browser. Each scenario takes the client's `auth`, and returns
// the results of its calls. budget_test.go says what should come of them.

// More calls than Auth's default bucket of 30 has room for.
const ATTEMPTS = 36;

const member = { email: "member@example.test", password: "the member's password" };
const memberPhone = "15550100";
const password = "long enough";

async function repeat(call, times = ATTEMPTS) {
  const results = [];
  for (let i = 0; i < times; i++) results.push(await call(i));
  return results;
}

async function must(call) {
  const { data, error } = await call;
  if (error) throw error;
  return data;
}

const signIn = (auth) => must(auth.signInWithPassword(member));

const scenarios = {
  signUps: (auth) => repeat((i) => auth.signUp({ email: `to${i}@example.test`, password })),

  oneSignUp: async (auth) => [await auth.signUp({ email: "other@example.test", password })],

  async everyKindOfMail(auth) {
    await signIn(auth);
    return [
      await auth.signUp({ email: "a@example.test", password }),
      await auth.signInWithOtp({ email: "b@example.test" }),
      await auth.resetPasswordForEmail(member.email),
      await auth.updateUser({ email: "c@example.test" }),
      await auth.reauthenticate(),
      await auth.signInWithOtp({ email: "d@example.test" }),
    ];
  },

  oneRecipient: (auth) => repeat((i) => auth.resetPasswordForEmail(i % 2 ? member.email.toUpperCase() : member.email)),

  weakPassword: async (auth) => [await auth.signUp({ email: "to0@example.test", password: "x" })],

  // After the first change of phone, Auth sends the mails, refuses the SMS, and forgets that it sent the mails.
  async changesOfEmailAndPhone(auth) {
    await signIn(auth);
    await must(auth.updateUser({ phone: "15550200" }));
    return repeat((i) => auth.updateUser({ email: `to${i}@example.test`, phone: `1555030${i}` }));
  },

  rejectedMails: (auth) => repeat((i) => auth.signUp({ email: `to${i}@rejected.test`, password })),

  // Each call takes Auth's timeout of 10 seconds, so they go in batches.
  async slowMails(auth) {
    const batchSize = 12;
    const signUp = (batch, i) => auth.signUp({ email: `to${batch}.${i}@slow.test`, password });
    const sendBatch = (batch) => Promise.all(Array.from({ length: batchSize }, (_, i) => signUp(batch, i)));
    const batches = await repeat(sendBatch, ATTEMPTS / batchSize);
    return batches.flat();
  },

  async resendsByPhone(auth) {
    await signIn(auth);
    await must(auth.updateUser({ email: "new@example.test" }));
    return repeat(() => auth.resend({ type: "email_change", phone: memberPhone }));
  },

  smsCodes: (auth) => repeat((i) => auth.signInWithOtp({ phone: `+1555040${i}` })),

  rejectedSMS: (auth) => repeat((i) => auth.signInWithOtp({ phone: `+1999040${i}` })),

  async passwordChanges(auth) {
    await signIn(auth);
    return repeat((i) => auth.updateUser({ password: `${password} ${i}` }));
  },

  async factorRemovals(auth) {
    await signIn(auth);
    return repeat(async () => {
      const enrolled = await auth.mfa.enroll({ factorType: "totp" });
      return enrolled.error ? enrolled : auth.mfa.unenroll({ factorId: enrolled.data.id });
    });
  },

  async phoneChallenges(auth) {
    await signIn(auth);
    const factor = await must(auth.mfa.enroll({ factorType: "phone", phone: "15550500" }));
    return repeat(() => auth.mfa.challenge({ factorId: factor.id }));
  },

  invitations: (auth) => repeat((i) => auth.admin.inviteUserByEmail(`to${i}@example.test`)),
};

// Runs a scenario, and counts its calls by what the application sees: "ok", or the status and code of the error.
export async function run(createClient, { scenario, url, key, headers }) {
  const client = createClient(url, key, {
    auth: { persistSession: false, autoRefreshToken: false },
    global: { headers: headers ?? {} },
    realtime: { transport: class {} }, // It is not used, but the client looks for WebSocket, which Node 20 lacks.
  });
  const outcomes = {};
  for (const { error } of await scenarios[scenario](client.auth)) {
    const outcome = error ? `${error.status} ${error.code ?? error.name}` : "ok";
    outcomes[outcome] = (outcomes[outcome] ?? 0) + 1;
  }
  return outcomes;
}
