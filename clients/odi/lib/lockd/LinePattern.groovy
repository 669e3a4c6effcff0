package lockd

import groovy.transform.CompileStatic
import java.util.regex.Matcher
import java.util.regex.Pattern
import java.util.regex.PatternSyntaxException

/** The pattern of logMatch. lockd_shared/line_patterns.py has the same rules, and their reasons. */
@CompileStatic
class LinePattern {
    static final int MATCHED_BYTES = 64 * 1024
    private static final String ANY_CASE = '(?i)'
    private static final Map<String, String> CLASSES = [
        alnum: '0-9A-Za-z', alpha: 'A-Za-z', blank: ' \\t', digit: '0-9', lower: 'a-z', space: '\\s', upper: 'A-Z']
    // One of: a set in brackets, an escape, a repeat, the start of a group, or any other character.
    private static final Pattern TOKEN = Pattern.compile([
        '(\\[\\^?+\\]?+(?:\\[:(?:' + CLASSES.keySet().join('|') + '):\\]|(?!\\[[:.=])[\\t -\\[\\^-~])*+\\])',
        '\\\\(?![<>\'`])[bdDsStwW -/:-@\\[-`{-~]',
        '(?:\\*\\??|[+?]|\\{\\d{1,3}(?:,\\d{0,3})?\\})(?![*+?{])',
        '\\((?:\\?:|(?!\\?))',
        '[^\\\\\\[{(*+?\\r\\n]',
    ].join('|'))

    private final Pattern pattern

    LinePattern(String typed) {
        boolean isAnyCase = typed.startsWith(ANY_CASE)
        String text = isAnyCase ? typed.substring(ANY_CASE.length()) : typed
        StringBuilder spelt = new StringBuilder()
        Matcher token = TOKEN.matcher(text)
        for (int at = 0; at < text.length(); at = token.end()) {
            if (!token.region(at, text.length()).lookingAt()) {
                throw new LockdException("logMatch cannot be used from '" + text.substring(at) + "' on. " +
                    'Use the syntax of grep -E, with \\d, \\s, \\w and \\b')
            }
            spelt.append(token.group(1) ? speltForJava(token.group(1)) : token.group())
        }
        try {
            pattern = Pattern.compile(
                asBytes(spelt.toString()), Pattern.UNIX_LINES | (isAnyCase ? Pattern.CASE_INSENSITIVE : 0))
        } catch (PatternSyntaxException error) {
            throw new LockdException('logMatch is not a regular expression: ' + error.getDescription())
        }
    }

    boolean isFoundIn(String line) {
        String bytes = asBytes(line)
        pattern.matcher(bytes).region(0, Math.min(bytes.length(), MATCHED_BYTES)).find()
    }

    private static String speltForJava(String bracketed) {
        String inside = bracketed.substring(1, bracketed.length() - 1)
        for (String name : CLASSES.keySet()) {
            inside = inside.replace('[:' + name + ':]', CLASSES.get(name))
        }
        '[' + inside.replace('[', '\\[').replace(']', '\\]').replace('&', '\\&') + ']'
    }

    private static String asBytes(String text) {
        new String(text.getBytes('UTF-8'), 'ISO-8859-1')
    }
}
