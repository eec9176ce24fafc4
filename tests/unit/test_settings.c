// Settings, and the text and paths that they are made of.
#include "fixture.h"

#include "ring_folder.h"
#include "settings.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static struct hg_settings settings;
static struct hg_error error;

static bool load_with(const char *name, const char *value) {
    clearenv();
    setenv(name, value, true);
    return hg_settings_load(&settings, &error);
}

static void durations(void **state) {
    (void)state;
    static const struct {
        const char *text;
        uint64_t us;
    } good[] = {{"4", 4000000},    {"0.3", 300000},   {".5s", 500000},
                {"250ms", 250000}, {"5m", 300000000}, {"1.1h", 3960000000}};
    static const char *const bad[] = {
        "", "0", "-1", "s", ".", "1,5", "1e3", "5 ", "5ss", "inf", "99999999999999999999"};
    uint64_t us;
    for (size_t i = 0; i < HG_COUNT(good); i++) {
        assert_true(hg_parse_duration(good[i].text, &us));
        assert_int_equal(us, good[i].us);
    }
    for (size_t i = 0; i < HG_COUNT(bad); i++)
        assert_false(hg_parse_duration(bad[i], &us));
}

static void an_empty_value_means_the_default(void **state) {
    (void)state;
    assert_true(load_with("HANGAR_TIMEOUT", ""));
    assert_int_equal(settings.timeout_us, 30 * HG_SECOND);
    assert_int_equal(settings.signal, SIGUSR2);
    assert_true(settings.proxy && settings.stacks && !settings.cupti);
    for (size_t i = 0; i < hg_setting_count; i++) {
        const struct hg_setting *setting = &hg_setting_table[i];
        assert_true(setting->parse(setting->fallback, (char *)&settings + setting->offset));
    }
}

static void a_bad_value_is_named_and_keeps_the_default(void **state) {
    (void)state;
    assert_false(load_with("HANGAR_PROXY", "maybe"));
    assert_true(settings.proxy);
    assert_non_null(strstr(error.text, "HANGAR_PROXY is 'maybe'"));
    assert_false(load_with("HANGAR_HISTORY", "63"));
    assert_int_equal(settings.history, 16384);
    assert_true(load_with("HANGAR_PROXY", "Off"));
    assert_false(settings.proxy);
}

static void only_harmless_signals_ask_for_dumps(void **state) {
    (void)state;
    char number[16];
    assert_true(load_with("HANGAR_SIGNAL", "sigusr1"));
    assert_int_equal(settings.signal, SIGUSR1);
    snprintf(number, sizeof number, "%d", SIGRTMIN + 2);
    assert_true(load_with("HANGAR_SIGNAL", number));
    assert_int_equal(settings.signal, SIGRTMIN + 2);
    static const char *const refused[] = {"KILL", "9", "11", "15", "32", "1000"};
    for (size_t i = 0; i < HG_COUNT(refused); i++) {
        assert_false(load_with("HANGAR_SIGNAL", refused[i]));
        assert_int_equal(settings.signal, SIGUSR2);
    }
}

static void only_near_misses_draw_a_suggestion(void **state) {
    (void)state;
    assert_false(load_with("HANGAR_TIMOUT", "5"));
    assert_non_null(strstr(error.text, "Did you mean HANGAR_TIMEOUT"));
    assert_true(load_with("HANGAR_DOOR_CODE", "5"));
}

static void copied_text_is_printable_and_whole(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"a\033[0m\n", "a?[0m?"},
        {"1234567890", "1234567"},
        {"123456é", "123456"},
        {"é€", "é€"},
        {"\xff\xc3", "??"},
        {"\xc0\xaf", "??"},
        {"\xed\xa0\x80", "???"},
        {"\xc2\x9b", "??"},
        {NULL, ""},
    };
    for (size_t i = 0; i < HG_COUNT(cases); i++) {
        char text[8];
        HG_SET_TEXT(text, cases[i][0]);
        assert_string_equal(text, cases[i][1]);
    }
}

static void numbers_are_whole_and_within_bounds(void **state) {
    (void)state;
    static const char *const bad[] = {NULL, "", "11", "-6", "1x", "0x1", "99999999999999999999"};
    long value = 0;
    assert_true(hg_parse_int("-5", -5, 10, &value));
    for (size_t i = 0; i < HG_COUNT(bad); i++)
        assert_false(hg_parse_int(bad[i], -5, 10, &value));
    assert_int_equal(value, -5);
}

static void a_path_has_one_spelling_before_and_after_it_exists(void **state) {
    struct fixture *f = *state;
    static const char *const spellings[] = {"a/b", "./a//b/", "link/a/b/.", "a/c/../b"};
    char expected[PATH_MAX], found[PATH_MAX];
    snprintf(expected, sizeof expected, "%s/a/b", f->folder);
    assert_int_equal(chdir(f->folder), 0);
    assert_int_equal(symlink(f->folder, "link"), 0);
    for (int exists = 0; exists < 2; exists++) {
        for (size_t i = 0; i < HG_COUNT(spellings); i++) {
            hg_absolute_path(spellings[i], found, sizeof found);
            assert_string_equal(found, expected);
        }
        assert_true(hg_make_folder(expected, &error));
    }
    assert_int_equal(chdir("/"), 0);
    hg_absolute_path("../.", found, sizeof found);
    assert_string_equal(found, "/");
}

static void a_ring_folder_must_be_private(void **state) {
    struct fixture *f = *state;
    char folder[PATH_MAX];
    assert_true(load_with("HANGAR_RING_DIR", f->folder));
    assert_true(hg_ring_folder(&settings, folder, &error));
    assert_int_equal(chmod(folder, 0770), 0);
    assert_false(hg_ring_folder(&settings, folder, &error));
    assert_int_equal(rmdir(folder), 0);
    assert_int_equal(symlink(f->folder, folder), 0);
    assert_false(hg_ring_folder(&settings, folder, &error));
    assert_non_null(strstr(error.text, "not a private folder"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        RING_TEST(a_path_has_one_spelling_before_and_after_it_exists),
        RING_TEST(a_ring_folder_must_be_private),
        cmocka_unit_test(durations),
        cmocka_unit_test(an_empty_value_means_the_default),
        cmocka_unit_test(a_bad_value_is_named_and_keeps_the_default),
        cmocka_unit_test(only_harmless_signals_ask_for_dumps),
        cmocka_unit_test(only_near_misses_draw_a_suggestion),
        cmocka_unit_test(copied_text_is_printable_and_whole),
        cmocka_unit_test(numbers_are_whole_and_within_bounds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
