package lockd

/**
 * What each step does. Steps share nothing but the plan's name, GUID and attempt, so each may run on
 * another agent. A step returns only if lockd agreed; in every other case it throws.
 */
class Steps {
    private final Object odiRef
    private final Settings settings
    private final Gateway gateway
    private final Repository repository
    private final boolean isObserved

    /** The steps for this plan, which lockd.conf has either guarded or observed. */
    static Object of(Object odiRef, File home) {
        Settings settings = new Settings(new File(home, 'lockd.conf'))
        boolean isObserved = settings.flag('observe', text(odiRef.getLoadPlanInstance('LOAD_PLAN_NAME')))
        isObserved ? new ObservedSteps(odiRef, home, settings) : new Steps(odiRef, home, settings, false)
    }

    Steps(Object odiRef, File home, Settings settings, boolean isObserved) {
        this.odiRef = odiRef
        this.settings = settings
        this.isObserved = isObserved
        gateway = new Gateway(settings, isObserved)
        repository = new Repository(odiRef, home)
    }

    /** Takes or renews the lease, and returns its token. After a restart any step may be the first. */
    String acquire() {
        grant()['run.token']
    }

    /** The job's variables as they were when this attempt started. */
    Properties variables() {
        Properties found = new Properties()
        if (instance('BATCH_GUID')) {
            grant().each { String path, String value ->
                if (path.startsWith('vars.')) {
                    found.setProperty(path.substring('vars.'.length()), value)
                }
            }
        }
        found
    }

    void beginStep(String step) {
        acquire()
        gateway.call('StartStep', withRequestId(ownRun() + [step: step ?: scenario()]), 'run.id')
    }

    void endStep(String step) {
        recordEnd(step)
        passFailureOn(odiRef)
    }

    void recordEnd(String step) {
        boolean failed = hasPreviousStepFailed(odiRef)
        acquire()
        gateway.call('EndStep', withRequestId(ownRun() + [step: step ?: scenario(), failed: failed]), 'run.id')
    }

    /** ODI counts a package as a success if its failure path succeeds. Unless this step fails too, the plan goes on. */
    static void passFailureOn(Object odiRef) {
        if (hasPreviousStepFailed(odiRef)) {
            throw new LockdException("step ${text(odiRef.getPrevStepLog('STEP_NAME'))} failed")
        }
    }

    private static boolean hasPreviousStepFailed(Object odiRef) {
        text(odiRef.getPrevStepLog('STATUS')) == 'E'
    }

    private Map<String, String> grant() {
        Map run = ownRun()
        String plan = instance('LOAD_PLAN_NAME')
        String warning = settings.checkSections(plan) { repository.plans() }
        Map request = withRequestId(run + onceKey(run, plan) + [
            observe     : isObserved ?: null,
            wait_seconds: isObserved ? null : settings.value('wait', plan),
            ttl_seconds : settings.value('ttl', plan),
            on_expiry   : settings.value('on_expiry', plan),
            writes      : settings.list('write', plan),
            reads       : settings.list('read', plan),
            params      : repository.parameters(run.guid, warning),
            user        : System.getProperty('user.name'),
            host        : hostName(),
        ])
        Map reply = gateway.call('Acquire', request, 'answer')
        // Asking again does not lengthen the wait, so lockd ends this loop with a refusal when the wait is over.
        while (reply.answer == 'waiting') {
            reply = gateway.call('Acquire', request + [poll_seconds: Gateway.POLL_SECONDS], 'answer')
        }
        if (reply.answer != 'granted') {
            throw new LockdException(reply.message)
        }
        tell(odiRef, [reply.message, warning].findAll().join('\n'))
        reply
    }

    private Map onceKey(Map run, String plan) {
        String period = settings.value('once_per', plan), variable = settings.value('once_variable', plan)
        if (period) {
            return [once_per: period, timezone: settings.value('timezone', plan)]
        }
        if (!variable) {
            return [:]
        }
        // A plan keeps its first key, though a later step may move the variable on.
        String key = earlierKey(run) ?: text(repository.variables(run.guid).find { it.key.equalsIgnoreCase(variable) }?.value)
        if (!key) {
            throw new LockdException("once_variable in lockd.conf is $variable, which has no value in this plan. " +
                'Give the variable a value, or correct its name')
        }
        [once: key]
    }

    private String earlierKey(Map run) {
        try {
            latestAttempt(run)['run.once']
        } catch (LockdException error) {
            if (error.code != 'FAILED_PRECONDITION') {
                throw error
            }
            null
        }
    }

    /** Throws FAILED_PRECONDITION if lockd has no run of this plan instance. */
    private Map<String, String> latestAttempt(Map run) {
        gateway.call('FindRun', [name: run.name, guid: run.guid, latest: true], 'run.id')
    }

    /** Shows a warning with the task in the Operator. */
    static void tell(Object odiRef, String warning) {
        if (warning) {
            try {
                odiRef.setSummaryMessage('lockd: ' + warning)
            } catch (Exception ignored) {
                // An older ODI has no summary, and nor has a module's text while it is being generated.
                System.err.println('lockd: ' + warning)
            }
        }
    }

    /** Takes or renews the lease. If the run fails, lockd ends each database session that has the name returned. */
    String appName() {
        'lockd-' + acquire()
    }

    String complete() {
        Map run = ownRun()
        // A restart may begin at this very step, and then has no run of its own to complete.
        Map earlier = run.attempt > 1 ? latestAttempt(run) : null
        if (earlier && earlier['run.attempt'].toInteger() < run.attempt) {
            if (earlier['run.outcome'] == 'complete') {
                return "run ${earlier['run.id']} had already completed"
            }
            acquire()
        }
        gateway.call('Complete', withRequestId(run), 'changed').message
    }

    String fail(String reason) {
        gateway.call('Fail', withRequestId(ownRun() + [reason: reason]), 'changed').message
    }

    /** Reports the counts of the step before this one, and throws if it rejected too many rows. */
    void report(Map options) {
        List<String> known = ['maxErrors', 'errorLog', 'logOptional', 'logFormat', 'logEncoding', 'logMatch', 'noExcerpt']
        if (!known.containsAll(options.keySet())) {
            throw new LockdException("the options of report are: ${known.join(', ')}")
        }
        String step = text(odiRef.getPrevStepLog('STEP_NAME'))
        if (!step) {
            throw new LockdException('LP_REPORT must follow another step in a package')
        }
        acquire()
        Map request = ownRun() + [step: step, max_errors: options.maxErrors]
        Map counts = repository.counts(session(), text(odiRef.getPrevStepLog('NNO')))
        // lockd refuses a report with no count, and a step that counted nothing must not fail its load.
        request += counts.values().any() ? counts : [errors: '0']
        if (options.errorLog) {
            request += new ErrorLog(options).read()
        }
        String excess = gateway.call('Report', withRequestId(request), 'run.id').too_many_errors
        if (excess) {
            throw new LockdException(excess)
        }
    }

    /** The same session gets the same tag again, so a restart finds its tables. */
    String tag() {
        Map owner
        if (instance('BATCH_GUID')) {
            acquire()
            owner = ownRun()
        } else if (settings.value('scope')) {
            owner = [scope: settings.value('scope')]
        } else {
            throw new LockdException('outside a load plan, a work-table tag needs a scope. ' +
                'Put a name for this repository in lockd.conf, such as scope = dw/prod')
        }
        gateway.call('AllocateTable', withRequestId(owner + [tag: true, session: session()]), 'table').table
    }

    /** Fails each running run whose plan has ended, since a stop runs no exception step. */
    String sweep() {
        List<String> freed = [], troubles = []
        // A plan may restart during the sweep. Its new run has a new token, so naming the old token spares it.
        for (Map run : runningRuns()) {
            if (run.supervised == 'false' && repository.hasEnded(run.guid)) {
                Map request = run.subMap('name', 'guid', 'token') + [reason: 'The plan ended without telling lockd']
                try {
                    freed << gateway.call('Fail', withRequestId(request), 'changed').message
                } catch (LockdException error) {
                    // A run that another API key started must not keep the sweep from freeing the rest.
                    if (error.code != 'PERMISSION_DENIED') {
                        throw error
                    }
                    troubles << "run $run.id of $run.name"
                }
            }
        }
        if (troubles) {
            throw new LockdException("this API key may not end ${troubles.join(', ')}. " +
                'Give the sweep a key with the same label as the key that the plans use')
        }
        freed.join('\n')
    }

    private Map ownRun() {
        String plan = instance('LOAD_PLAN_NAME'), guid = instance('BATCH_GUID')
        if (!plan || !guid) {
            throw new LockdException('this step must run inside a load plan')
        }
        String name = settings.value('name', plan) ?: (settings.value('prefix') ?: '') + plan
        [name: name, guid: guid, attempt: attempt()]
    }

    private int attempt() {
        String counted = instance('RESTART_ATTEMPTS')
        int first = settings.number('first_attempt', 1)
        if (!(counted ==~ /\d{1,6}/) || counted.toInteger() < first) {
            throw new LockdException("RESTART_ATTEMPTS is '$counted', not a number from $first up. " +
                'If your ODI counts from 0, put first_attempt = 0 in lockd.conf')
        }
        counted.toInteger() - first + 1
    }

    private List<Map> runningRuns() {
        List<Map> runs = []
        String token = null
        while (true) {
            Map reply = gateway.call('Status', [page_token: token], 'now')
            runs.addAll(runsIn(reply))
            token = reply.next_page_token
            if (!token) {
                return runs
            }
        }
    }

    /** Gathers fields such as runs.0.name into one map for each run. */
    private static Collection<Map> runsIn(Map<String, String> reply) {
        Map<String, Map> runs = [:].withDefault { [:] }
        reply.each { String path, String value ->
            List<String> parts = path.tokenize('.')
            if (parts.size() == 3 && parts[0] == 'runs') {
                runs[parts[1]][parts[2]] = value
            }
        }
        runs.values()
    }

    private String scenario() {
        text(odiRef.getSession('SESS_NAME'))
    }

    private String session() {
        text(odiRef.getSession('SESS_NO'))
    }

    private String instance(String property) {
        text(odiRef.getLoadPlanInstance(property))
    }

    private static String text(Object value) {
        value == null ? '' : value.toString().trim()
    }

    private static Map withRequestId(Map request) {
        request + [request_id: UUID.randomUUID().toString()]
    }

    private static String hostName() {
        try {
            InetAddress.localHost.hostName
        } catch (UnknownHostException ignored) {
            'unknown'
        }
    }
}
