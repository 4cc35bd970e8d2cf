// Counts words on two threads for three seconds, with streams, containers and exceptions.

#include <ctime>
#include <map>
#include <regex>
#include <sstream>
#include <stdexcept>
#include <thread>

static void count_words() {
    const std::regex number("[0-9]+\\.[0-9]*7");
    while (std::clock() < 3 * CLOCKS_PER_SEC) {
        std::stringstream text;
        std::map<std::string, int> counts;
        for (int i = 0; i < 20000; i++) text << (i % 9 ? "" : "x") << i / 7.0 << ' ';
        for (std::string word; text >> word;) {
            try {
                counts[word] += std::stoi(word) + std::regex_match(word, number);
            } catch (const std::invalid_argument &) {
                counts.erase(word);
            }
        }
    }
}

int main() {
    std::thread other(count_words);
    count_words();
    other.join();
}
