// Whatever a user has named stays plain text in each format.
#include "report/table.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace gossip::app {
namespace {

using Row = std::vector<std::string>;

/// Control characters become spaces first.
template <class Escape>
std::string escaped(const std::string& text, const Escape& escape) {
  std::string result;
  for (const char letter : text)
    result += escape(std::iscntrl(static_cast<unsigned char>(letter)) != 0 ? ' ' : letter);
  return result;
}

std::string backslashed(char letter, std::string_view special) {
  return special.find(letter) != std::string::npos ? std::string{'\\', letter}
                                                   : std::string{letter};
}

std::string markdown(const std::string& text) {
  return escaped(text, [](char letter) -> std::string {
    if (letter == '<' || letter == '&') return letter == '<' ? "&lt;" : "&amp;";
    return backslashed(letter, "\\`*_[]|~$>");
  });
}

std::string latex(const std::string& text) {
  static const std::map<char, std::string> words{{'\\', "\\textbackslash{}"},
                                                 {'~', "\\textasciitilde{}"},
                                                 {'^', "\\textasciicircum{}"},
                                                 {'<', "\\textless{}"},
                                                 {'>', "\\textgreater{}"},
                                                 {'|', "\\textbar{}"},
                                                 {'[', "{[}"},
                                                 {'*', "{*}"}};  // those two could join a row's end
  std::string result = escaped(text, [](char letter) {
    if (words.contains(letter)) return words.at(letter);
    return backslashed(letter, "&%$#_{}");
  });
  constexpr std::string_view plus_minus = "±";
  for (std::size_t at = 0; (at = result.find(plus_minus, at)) != std::string::npos;)
    result.replace(at, plus_minus.size(), "$\\pm$");
  return result;
}

std::string joined(Row row, std::string (*escape)(const std::string&), std::string_view between) {
  for (std::string& cell : row) cell = escape(cell);
  return fmt::to_string(fmt::join(row, between));
}

std::size_t width_of(const std::string& text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

std::string to_terminal(const Table& table) {
  std::vector<std::size_t> widths(table.rows[0].size());
  for (const Row& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  std::string text;
  for (const Row& row : table.rows) {
    for (std::size_t i = 0; i < row.size(); ++i) {
      const std::string cell = escaped(row[i], [](char letter) { return letter; });
      const std::string padding(widths[i] - width_of(cell), ' ');
      text += (i < table.name_columns ? cell + padding : padding + cell) + "  ";
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return fmt::format("{}\n{}\n", text, fmt::join(table.notes, "\n"));
}

std::string to_markdown(const Table& table) {
  std::string text = fmt::format("| {} |\n|", joined(table.rows[0], markdown, " | "));
  for (std::size_t i = 0; i < table.rows[0].size(); ++i)
    text += i < table.name_columns ? " --- |" : " ---: |";
  for (const Row& row : std::span(table.rows).subspan(1))
    text += fmt::format("\n| {} |", joined(row, markdown, " | "));
  return fmt::format("{}\n\n{}\n", text, joined(table.notes, markdown, " "));
}

std::string to_latex(const Table& table) {
  std::string text =
      fmt::format("% {}\n\\begin{{tabular}}{{{}{}}}\n\\hline\n{} \\\\\n\\hline\n",
                  joined(table.notes, latex, " "), std::string(table.name_columns, 'l'),
                  std::string(table.rows[0].size() - table.name_columns, 'r'),
                  joined(table.rows[0], latex, " & "));
  for (const Row& row : std::span(table.rows).subspan(1))
    text += joined(row, latex, " & ") + " \\\\\n";
  return text + "\\hline\n\\end{tabular}\n";
}

}  // namespace gossip::app
