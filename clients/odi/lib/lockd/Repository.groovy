package lockd

/** What the steps read from ODI's work repository. */
class Repository {
    private static final int MOST_PARAMETERS = 500
    // Above lockd's own limit, so that lockd is the one to mask, cut and mark a long value.
    private static final int VALUE_CHARACTERS = 4000

    private final Object odiRef
    private final File home

    Repository(Object odiRef, File home) {
        this.odiRef = odiRef
        this.home = home
    }

    /** The instance's variables as NAME=VALUE. They are only a record, so they never fail a load. */
    List<String> parameters(String guid, String warning) {
        List<String> pairs = warning ? ['LOCKD_WARNING=' + warning] : []
        try {
            variables(guid).each { name, value -> pairs << name + '=' + (value ?: '').take(VALUE_CHARACTERS) }
        } catch (LockdException error) {
            return pairs + ['LOCKD_NOTE=' + (error.message - 'lockd: ')]
        }
        if (pairs.size() <= MOST_PARAMETERS) {
            return pairs
        }
        int kept = MOST_PARAMETERS - 1
        pairs.take(kept) + ["LOCKD_NOTE=${pairs.size() - kept} more variables were left out"]
    }

    Map<String, String> variables(String guid) {
        Map<String, String> variables = new TreeMap()
        List<String> troubles = []
        // Some repositories have the values only in SNP_LPI_VAR_LOG. That is read in order of time, so the latest wins.
        [SNP_LPI_VAR: 'v.VAR_NAME', SNP_LPI_VAR_LOG: 'v.START_DATE'].each { String table, String order ->
            try {
                String query = """SELECT v.VAR_NAME, v.VAR_VALUE
                    FROM $table v JOIN SNP_LP_INST i ON i.I_LP_INST = v.I_LP_INST
                    WHERE i.GLOBAL_ID = ? ORDER BY $order"""
                rows(query, [guid], 2).each { name, value -> variables[name] = value ?: variables[name] }
            } catch (Exception error) {
                troubles << error.message
            }
        }
        if (troubles.size() == 2) {
            throw new LockdException("The plan's variables could not be read: ${troubles[0]}")
        }
        variables
    }

    /** The names of all load plans, or null if they cannot be read. */
    List<String> plans() {
        try {
            rows('SELECT LOAD_PLAN_NAME FROM SNP_LOAD_PLAN', [], 1).collect { it[0] }
        } catch (Exception ignored) {
            null
        }
    }

    /** False for a GUID that this repository does not know. */
    boolean hasEnded(String guid) {
        rows(new File(home, 'plan-state.sql').getText('UTF-8'), [guid], 1).collect { it[0].trim() } == ['ended']
    }

    /** The counts of a step's latest execution, under lockd's names for them. */
    Map<String, String> counts(String session, String stepNumber) {
        List<String> names = ['rows', 'inserted', 'updated', 'deleted', 'errors']
        List<List<String>> executions = rows('''SELECT NB_ROW, NB_INS, NB_UPD, NB_DEL, NB_ERR
            FROM SNP_STEP_LOG WHERE SESS_NO = ? AND NNO = ? ORDER BY NB_RUN DESC''',
            [session, stepNumber], names.size())
        if (!executions) {
            throw new LockdException("SNP_STEP_LOG has no step $stepNumber of session $session")
        }
        [names, executions[0]].transpose().collectEntries()
    }

    // The connection is the agent's, so it stays open.
    private List<List<String>> rows(String query, List<String> values, int columns) {
        def statement = odiRef.getJDBCConnection('WORKREP').prepareStatement(query)
        try {
            values.eachWithIndex { String value, int index -> statement.setString(index + 1, value) }
            def results = statement.executeQuery()
            List<List<String>> found = []
            while (results.next()) {
                found << (1..columns).collect { int column -> results.getString(column) }
            }
            return found
        } finally {
            statement.close()
        }
    }
}
