package lockd

import groovy.transform.CompileStatic
import java.util.regex.Matcher
import java.util.regex.Pattern

/** Counts the rejected rows in a log's text. lockd_client/log_formats.py has the same rules, and their reasons. */
@CompileStatic
class RejectCounter {
    private static final int LF = 10, CR = 13, TAB = 9, QUOTE = 34
    // Where in a CSV field the last character was. CLOSED is just after a closing quote.
    private static final int START = 0, PLAIN = 1, QUOTED = 2, CLOSED = 3
    private static final int JUDGED_CHARACTERS = 4096, CHARACTERS_PER_CONTROL = 25
    private static final int LONGEST_UNPARTED_ROW = 1024, LONGEST_COLUMN_NAME = 80, LONGEST_SQLLDR_LINE = 500
    private static final Pattern UNMARKED_UTF_16 = Pattern.compile('(?:[0-9A-Za-z]\\x00){3}|\\r\\x00\\n')
    private static final Pattern DELIMITER = Pattern.compile('[,;\\t]|[A-Za-z0-9" ]\\|')
    private static final Pattern SEAM = Pattern.compile('[\\x00\\x02-\\x08\\x0e-\\x19\\x1e\\x85]|[^ ,;|\\t]  +[^ ,;|\\t]')
    private static final Pattern SEPARATOR_HINT = Pattern.compile('(?i)sep=.')
    private static final String BLANK = ' \u000B\f\u0000\u001A'
    private static final String DELIMITERS = ',;|\t'
    private static final Pattern TOTAL = Pattern.compile('^Total logical records (read|rejected|discarded): *(\\d{1,18})')
    private static final Pattern STOPPED = Pattern.compile(
        'MAXIMUM ERROR COUNT EXCEEDED|Specify SKIP=|[Ll]oad discontinued|load was aborted|Discard limit reached')
    static final String BINARY = 'it is binary or compressed, or needs its encoding named'

    private final boolean isCsv, isSqlldr
    private final LinePattern match
    private final StringBuilder line = new StringBuilder()
    private final Map<String, Long> totals = [:]
    private long rows, brokenIndexes, unfinishedLoads
    private int field = START
    private boolean hasLineEnd, inRow, spansLines, hasStopped, hasStrayQuote

    RejectCounter(String format, LinePattern match) {
        isCsv = format == 'csv'
        isSqlldr = format == 'sqlldr'
        this.match = match
    }

    void add(int character) {
        if (character == LF || character == CR) {
            if (isCsv && !hasLineEnd && SEPARATOR_HINT.matcher(line).matches()) {
                inRow = false
            }
            hasLineEnd = true
            endLine()
            return
        }
        if (match != null) {
            if (character != 0 && line.length() < LinePattern.MATCHED_BYTES) {
                line.append((char) character)
            }
        } else if ((isSqlldr || !hasLineEnd) && line.length() < LONGEST_SQLLDR_LINE) {
            line.append((char) character)
        }
        if (!isSqlldr && BLANK.indexOf(character) < 0 && (isCsv || character != TAB)) {
            inRow = true
            if (isCsv) {
                addToField(character)
            }
        }
    }

    /** Takes the start of the text. Throws an IOException that names the cause if there is no count to give. */
    long total(String start) {
        checkStart(start.substring(0, Math.min(start.length(), JUDGED_CHARACTERS)))
        endLine()
        refuseIf(field == QUOTED || hasStrayQuote, 'a quote is not closed')
        if (!isSqlldr) {
            return isCsv ? Math.max(0L, rows - 1) : rows
        }
        if (hasStopped || brokenIndexes > 0) {
            String how = hasStopped ? 'stopped before the end of its data' : 'left an index unusable'
            throw new FailedLoad('SQL*Loader ' + how + ', with ' + totalOf('rejected') + ' rejected')
        }
        refuseIf(!totals.containsKey('rejected') || unfinishedLoads > 0,
            "it has no 'Total logical records rejected', as a finished log in English has")
        totalOf('rejected')
    }

    boolean isAllDiscarded() {
        totalOf('rejected') == 0L && totalOf('read') > 0L && totalOf('discarded') >= totalOf('read')
    }

    private long totalOf(String kind) {
        totals.containsKey(kind) ? totals.get(kind).longValue() : 0L
    }

    private void checkStart(String start) {
        if (start.indexOf(0) >= 0) {
            int controls = start.replaceAll('[^\\x02-\\x08\\x0e-\\x19]', '').length()
            refuseIf(controls * CHARACTERS_PER_CONTROL > start.length() || UNMARKED_UTF_16.matcher(start).find(), BINARY)
        }
        boolean isLong = start.length() > (isCsv ? LONGEST_COLUMN_NAME : LONGEST_UNPARTED_ROW)
        boolean isNoHeader = isCsv && (start.length() == JUDGED_CHARACTERS || SEAM.matcher(start).find())
        refuseIf(!hasLineEnd && (isNoHeader || (isLong && !DELIMITER.matcher(start).find())),
            'it has no line ends between its rows, as with fixed-width or EBCDIC records')
        refuseIf(!isSqlldr && match == null && start.trim().startsWith('SQL*Loader: Release'),
            "it is SQL*Loader's own log, so give the log format sqlldr")
    }

    private void endLine() {
        if (isSqlldr) {
            noteSqlldrLine(line.toString())
        } else if (field == QUOTED) {
            spansLines = true
        } else {
            if (inRow && (match == null || match.isFoundIn(line.toString()))) {
                rows++
            }
            inRow = false
            field = START
        }
        line.setLength(0)
    }

    private void noteSqlldrLine(String text) {
        Matcher total = TOTAL.matcher(text)
        if (total.find()) {
            totals.put(total.group(1), totalOf(total.group(1)) + Long.parseLong(total.group(2)))
            if (total.group(1) == 'rejected') {
                unfinishedLoads--
            }
        }
        if (text.contains('SQL*Loader: Release')) {
            unfinishedLoads++
        }
        if (STOPPED.matcher(text).find()) {
            hasStopped = true
        }
        if (text.contains('was made unusable')) {
            brokenIndexes++
        } else if (text.contains('MAINTENANCE option requested')) {
            brokenIndexes--
        }
    }

    private void addToField(int character) {
        if (field == QUOTED) {
            field = character == QUOTE ? CLOSED : QUOTED
        } else if (character == QUOTE) {
            spansLines = spansLines && field == CLOSED
            field = field == PLAIN ? PLAIN : QUOTED
        } else {
            boolean isDelimiter = DELIMITERS.indexOf(character) >= 0
            hasStrayQuote = hasStrayQuote || (field == CLOSED && spansLines && !isDelimiter)
            field = isDelimiter ? START : PLAIN
        }
    }

    private static void refuseIf(boolean isSo, String cause) {
        if (isSo) {
            throw new IOException(cause)
        }
    }
}
