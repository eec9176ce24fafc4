#include "utf8.h"

static bool is_continuation(unsigned char byte) {
    return (byte & 0xc0) == 0x80;
}

// 0 if `text` does not begin with a well-formed character.
static size_t character_length(const unsigned char *text) {
    unsigned lead = text[0];
    if (lead < 0x80)
        return 1;
    if (lead < 0xc2 || lead > 0xf4)
        return 0;
    size_t length = lead < 0xe0 ? 2 : lead < 0xf0 ? 3 : 4;
    for (size_t i = 1; i < length; i++)
        if (!is_continuation(text[i]))
            return 0;
    bool overlong = (lead == 0xe0 && text[1] < 0xa0) || (lead == 0xf0 && text[1] < 0x90);
    bool surrogate = lead == 0xed && text[1] >= 0xa0;
    bool beyond_unicode = lead == 0xf4 && text[1] >= 0x90;
    return overlong || surrogate || beyond_unicode ? 0 : length;
}

void hg_text_head(char *into, size_t size, const char *text) {
    size_t used = 0;
    while (text[used] && used + 1 < size) {
        size_t length = character_length((const unsigned char *)text + used);
        if (length == 0) {
            into[used++] = '?';
            continue;
        }
        if (used + length >= size)
            break;
        memcpy(into + used, text + used, length);
        used += length;
    }
    into[used] = '\0';
}

void hg_text_tail(char *into, size_t size, const char *text) {
    size_t length = strlen(text);
    if (length >= size) {
        text += length - (size - 1);
        while (is_continuation(*text))
            text++;
    }
    hg_text_head(into, size, text);
}
